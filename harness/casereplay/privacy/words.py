"""The word lists that tell personal values from ordinary ones. All are in lower case, without accents."""


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


PEOPLE = _set(
    "agent applicant author beneficiary borrower buyer caller cardholder child claimant client contact cust customer "
    "dependant dependent driver employee father guarantor guest holder insured kin member mother owner partner "
    "passenger patient payee payer people person policyholder profile recipient sender signatory spouse subscriber "
    "tenant traveler traveller user witness"
)
THINGS = _set(
    "account airline airport app application attribute bank branch brand bucket campaign carrier category chart class "
    "cluster column company country coverage currency database department doc document employer event feature field "
    "file flight folder function fund host hotel index insurer item job key label lender location merchant method "
    "metric model namespace offer operation option org organisation organization package param parameter peril plan "
    "policy product project promotion provider queue region release report resource role rule scheme server service "
    "shop sku span state status step store subscription table tag tariff task team template tier tool topic type "
    "vendor workflow zone"
)
OF_THINGS = _set("apr brand chart description namespace parameter price qty quantity sku stock unit version")
"""A `name` beside one of these keys is a thing's."""
QUANTITIES = _set(
    "amount arrear balance cost count day excess fee income limit month paid payout premium price principal qty "
    "quantity rate refund salary score sum term token total year"
)
PLACEHOLDERS = _set("na n/a nil none null unknown missing redacted anonymous true false yes no string tbc tbd")
TITLES = _set("mr mrs ms miss mx dr prof sir madam dame lord lady rev herr frau mme mlle sr sra jr")
GENERIC_WORDS = TITLES | _set(
    "acc account acct and apartment apt ave avenue bank blvd boulevard box card certificate close co com court credit "
    "crescent cus cust customer debit drive east edu flat floor gift gov id lane limited llc ltd member net new north "
    "of org paypal place plc po policy rd road rue south square st street suite terrace the uk unit user usr way west"
)
"""These words identify nobody, and say what kind of value it is, so a stand-in keeps them."""
ALSO_WORDS = _set(
    "al an april art august baker bank banks bar bath bell best bill bills black blue bond book booker brown can card "
    "case cash chance charity chase check child close cook cool course cross day dean do early even faith fee field "
    "first ford foster frank free gold good grace grant gray green guest guy hall hand hardy he head hill home hope "
    "house hunt in just key king land lane last law little lock long love low ma major man march mark may mile miles "
    "min money more name new nice no page park pass pay penny post pound power price read reading real rich rob rose "
    "sale second self sharp short silver small so son sterling still stone street strong sue summer sun test ticket "
    "to total true user van wage wall ward waters way weeks well west white will winter wise wood worth you young"
)
"""Names of people and towns that are ordinary words in lower case."""
NOT_NAMES = (PEOPLE | TITLES | GENERIC_WORDS - ALSO_WORDS | PLACEHOLDERS) - _set("guest child") | _set(
    "a about account active advance afraid again all already also am an any are as assistant at back because been bot "
    "business but by calling can care colleague colleagues could department did do does email et everyone existing "
    "for friday from glad good great had happy has have he hello help here hi how however i ich if im in is it its je "
    "just kind let looking manager me monday my not now ok okay on or our personal phone please premium regards "
    "saturday service services she since sirs so sorry spelled spelt standard still sunday support sure system team "
    "thank thanks that there they this thursday to today too trying tuesday und unfortunately urgent valued very was "
    "we wednesday what when where which who why with world would writing wrong y you your и я"
)
"""These words may follow "Dear" or "my name is", but are not part of a name."""
COMMON_WORDS = (ALSO_WORDS | NOT_NAMES | GENERIC_WORDS | THINGS | QUANTITIES) | _set(
    "able abbey acre action after age ago air amber angel apple arch archer arm arrow ash ask autumn away bacon bad "
    "bail ball band banker barber barn base batch battle bay beach bean bear bee before berry big bird bishop blank "
    "block boat bold bone bonus boot born boss bottom branch brand bridge bright broad brook brooks buck bull burn "
    "burns bush butcher butler button buy call camp cannon car carpenter carter castle cave chain chamber champion "
    "change chapel charge cheque cherry chip christmas church city claim clay clear clerk cliff closed coffee cold "
    "come cope cotton cover crane crew crown crystal dale dark date dawn deal dear december deed deep diamond done "
    "door down draft drew due duke earl easter easy elder else end england english ever fair fall false far farm "
    "farmer fast february felt female few fine finch fire fish fisher flood flower foot force forest form fortune "
    "forward found fox france fraud french fresh friend frost full fuller gale game garden gardener gas gate gay gene "
    "german get give glass go golden got ground grove half hale happy hard hart hay heard heart heath held her high "
    "him his hold holiday holly honey hook horn hour hunter iron ivy jack january jewel joy judge july june keen keep "
    "kent kitchen knight lake lamb large late later lead learn lease left less letter life light like line link list "
    "live loan london look loss lost lot luck lucky made mail main make male manor many marine market married marsh "
    "mason master match matter mean mercy might mill miller mills minor moon moor morning most move much must near "
    "need never next night noble noon note november number nurse october off old olive once one only open orange "
    "order other out over pace pack paper parent parish part past patience pearl pending pepper pick pike pin pink "
    "plain plant please plum point pool poor pope porter potter prince prior put quick race rain ran ray reason red "
    "reed rent rest return rice ring rise river rivers rock room round royal ruby run rush sad safe sage said salt "
    "same sand save savage say scale sea seal season see sell send senior sent september set shall share shaw "
    "shepherd ship shore should sign simple single sky small smart snow some soon south spring staff stamp stand star "
    "start steel stock stop storm story such sweet swift take tan tax tell temple ten text than them then these "
    "thing time top tower town trust two under up us use value visa walk walker want war warn water weaver web week "
    "were while wild win wish wolf woods word work write yard year yet"
)
"""Everyday English words that are also someone's name. Alone, they are a name only in that person's own texts."""
CATEGORIES = _set(
    "band category citizenship class country disability ethnicity flag gender grade group language level marital "
    "nationality orientation race religion salutation segment sex state status tier title type vulnerability"
)
NO_PART_OF_A_NAME = _set("and dr inc llc ltd miss mr mrs ms mx of plc prof sir the")
_SHORT_STREET_WORDS = {
    "avenue": "ave",
    "boulevard": "blvd",
    "close": "cl",
    "court": "ct",
    "crescent": "cres",
    "drive": "dr",
    "gardens": "gdns",
    "lane": "ln",
    "place": "pl",
    "road": "rd",
    "square": "sq",
    "street": "st",
    "terrace": "terr",
    "way": "wy",
}
STREET_WORDS = _SHORT_STREET_WORDS | {short: full for full, short in _SHORT_STREET_WORDS.items()}
"""Each word for a street, with its other spelling."""
