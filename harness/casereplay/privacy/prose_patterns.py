r"""The patterns with which Presidio finds addresses, birth dates, and the names that follow a cue.

They are for the `regex` package, in verbose mode, where a space is written `[ ]`. `\K` drops what was matched before
it, so that a cue is not part of the value.
"""

import regex


def _any_of(words: str) -> str:
    """Matches one of the words, in any case."""
    return rf"(?i:{'|'.join(words.split())})(?![\p{{L}}\d])"


_FUNCTION_WORD = _any_of(
    "a about after all an and any are as at be been before but by can did do down each for from had has have he her "
    "his i if in into is it its me my near next no not of off on one or other our out per same she so than that the "
    "their them then there these they this to too until up very was we were when which who will with you your"
)
_MEASURE = _any_of(
    "am pm seconds? minutes? mins? hours? hrs? days? weeks? months? years? times? miles? km metres? meters? mph "
    "percent business working calendar pounds? dollars? euros? gbp usd eur cars? vehicles? payments? claims? items? "
    "lanes?(?=[ ]road) people units? shares? points? [gmt]b"
)
_MONTH = _any_of(
    "jan(?:uary)? feb(?:ruary)? mar(?:ch)? apr(?:il)? may june? july? aug(?:ust)? sep(?:t|tember)? oct(?:ober)? "
    "nov(?:ember)? dec(?:ember)?"
)
_WORD = r"\p{L}[\p{L}\p{M}'\u2019-]{0,30}+(?![\d_@])"
_CAPITALISED = rf"(?=\p{{Lu}}){_WORD}"
_PROPER = rf"(?!{_FUNCTION_WORD}){_CAPITALISED}"

# Addresses

_ROAD = _any_of("street st road rd avenue ave lane ln terrace crescent boulevard blvd gardens grove mews parkway pkwy")
# These are ordinary words too, so they need capitals or a cue.
_OTHER_ROAD = _any_of(
    "alley approach arcade bank bend broadway brook bypass causeway chase cir circle circus close common court cove "
    "creek cres croft crossing ct dr drive embankment end esplanade estate expressway fields freeway gate glen green "
    "heights highway hill hollow hwy landing loop marg meadows? mount nagar parade park passage path pike pl place "
    "plaza promenade quay ridge rise route row run sq square ter trail turnpike vale view villas walk way wharf yard"
)
# The rest of the words with which the United States Postal Service ends a street's name, in the singular.
_RARE_ROAD = (
    r"(?i:branch|bridge|brook|burg|camp|canyon|cape|center|centre|circle|cliff|club|corner|course|court|cove|crest"
    r"|crossroad|curve|dale|dam|divide|drive|estate|extension|fall|ferry|field|flat|ford|forest|forge|fork|fort|garden"
    r"|gateway|glen|green|grove|harbou?r|haven|hill|inlet|island|isle|junction|key|knoll|lake|land|light|loaf|lock"
    r"|lodge|mall|manor|mill|mission|motorway|mountain|neck|orchard|oval|overpass|park|parkway|pass|pine|plain|point"
    r"|port|prairie|radial|ramp|ranch|rapid|rest|ridge|river|road|rue|shoal|shore|skyway|spring|spur|square|station"
    r"|stravenue|stream|street|summit|throughway|trace|track|trafficway|tunnel|underpass|union|valley|via|viaduct|view"
    r"|village|ville|vista|wall|way|well)s?\b"
)
_ROAD_BEFORE_NAME = _any_of(
    "rue avenue boulevard chemin allée impasse quai calle carrer avenida avda av paseo plaza camino viale piazza corso "
    "vicolo strada rua rúa praça travessa ul ulica jalan"
)
_ROAD_ENDING = (
    r"(?i:stra(?:ß|ss)e|str\.?|weg|platz|gasse|allee|ring|damm|straat|laan|gracht|plein|gatan?|vägen|veien|vej|gade"
    r"|katu|tie)"
)
_PARTICLE = _any_of("de del della dei di da do dos du des la las le les los van von der upon on")
_DIRECTION = r"(?:[NS][EW]?|[EW]|North|South|East|West)\b"
# A number that is no part of an amount, a time, a date or an id.
_HOUSE = r"(?<![\w£$€/+-]|\d[.,:])\d{1,6}[A-Za-z]?(?:[-/]\d{1,4}[A-Za-z]?)?(?![\w%]|[-.,:/]\d)"
_ORDINAL = r"\d{1,3}(?i:st|nd|rd|th)\b"
_STREET_WORD = rf"(?:(?:St|Dr|Mt|Jr|[NSEW]|[NS]\.?[EW])\.|{_ORDINAL}|(?!{_FUNCTION_WORD}|{_MEASURE}){_WORD})"
_PROPER_STREET_WORD = rf"(?=[\p{{Lu}}\d])(?:The\b|{_STREET_WORD})"
_FOREIGN_NAME = rf"(?:[ ](?:{_PARTICLE}[ ]){{0,2}}(?:[dl]['\u2019])?{_PROPER}){{1,4}}"
_UNIT = rf"""
    \b{_any_of("apartment apt flat suite ste unit floor room building")}\.?[ ]\#?(?:\d{{1,5}}[A-Za-z]?|[A-Z]\d{{0,4}})\b
"""
_BRITISH_POSTCODE = r"""
    (?<![\w-])(?i:[a-pr-uwyz][a-hk-y]?\d[a-z\d]?[ ]\d[abd-hjlnp-uw-z]{2})(?![\w-])(?<![GgTt][Bb]|1st|2nd|3rd|\dth|hr|yr)
"""
_CANADIAN_POSTCODE = r"\b[A-Z]\d[A-Z][ ]\d[A-Z]\d\b"
_ZIP = r"\d{5}(?:-\d{4})?(?![\w-]|[.,]\d)"
_STATE = (
    r"(?:A[AEKLPRZ]|C[AOT]|D[CE]|FL|GA|HI|I[ADLN]|K[SY]|LA|M[ADEINOST]|N[CDEHJMVY]|O[HKR]|P[AR]|RI|S[CD]|T[NX]|UT"
    r"|V[AT]|W[AIVY])\b"
)
_POSTCODE = rf"""(?:
    (?i:[a-z]{{1,2}}\d[a-z\d]?[ ]?\d[abd-hjlnp-uw-z]{{2}})\b | {_CANADIAN_POSTCODE} | \d{{4}}[ ]?[A-Z]{{2}}\b
    | {_ZIP}(?![ ]{_MEASURE}) | (?<=\b(?:NSW|VIC|QLD|WA|SA|TAS|ACT|NT)[ ])\d{{4}}\b
)"""
_TOWN = rf"(?:St\.[ ])?{_PROPER}(?:[ ](?:{_PARTICLE}[ ])?{_PROPER}){{0,2}}"
_GAP = r"(?:\.?,?[ ]{0,2}\r?\n[ >,]{0,8}+|\.?,[ ]{0,2}+|[ ])"
# After a street come a flat, and then either towns that end in a postcode, or towns that end the clause.
_AFTER_STREET = rf"""
    (?:[ ]{_DIRECTION})?
    (?:\.?{_GAP}(?:{_UNIT}|\#\d{{1,5}}\b)){{0,2}}
    (?:
        (?:{_GAP}{_TOWN}){{0,4}}{_GAP}{_POSTCODE}(?:[ ]{_TOWN}(?=[,.\r\n]|$))?
        | (?:\.?,[ ]{_TOWN}(?=[ ]?[,.;)|"\r\n]|$)){{0,3}}
    )
"""
_BEFORE_STREET = rf"(?:{_UNIT},?[ ](?:{_TOWN},[ ])?)?"
_ADDRESS_CUE = r"""
    (?<!(?i:ip|mac|e-?mail|web|wallet)[ _])
    \b(?i:
        address(?:[ ](?:is|was|of|to|as))?|(?:lives?|lived|living|resides?|resided|residing|located|staying)[ ](?:at|on)
        | (?:moved|moving|deliver(?:ed)?|ship(?:ped)?)[ ]to|(?:property|home|house|residence)[ ]at|i['\u2019]?m[ ]at
    )[\s:*"=>|]{1,8}
"""
_NUMBERED_NAME = rf"""
    {_HOUSE},?(?:[ ](?:{_PARTICLE}[ ])?{_PROPER_STREET_WORD}){{1,4}}(?:[ ]{_HOUSE}(?![ ]\p{{Ll}}))?
"""
_HOME = r"(?:Cottages?|Farm|Farmhouse|Lodge|Manor|Bungalow|Mansions|(?:Care|Nursing|Residential|Retirement)[ ]Home)\b"
_ADDRESS_PART = rf"(?:{_HOUSE}|{_POSTCODE}|{_PROPER_STREET_WORD}(?![ ]?:))"
# Each pattern is named by an example of what it matches.
_STREETS = {
    "14 cardigan road": rf"{_HOUSE},?[ ](?:{_STREET_WORD}[ ]){{1,3}}{_ROAD}(?![ ](?i:tax|traffic|accident|closure))",
    "14 Cardigan Close": rf"""
        {_HOUSE},?[ ](?:{_PROPER_STREET_WORD}[ ]){{1,4}}(?=\p{{Lu}})(?:{_ROAD}|{_OTHER_ROAD})
        (?<!\b(?:19|20)\d\d[ ][^\d\n]{{1,40}}(?:Bank|End|Run|Rise|Court))
    """,
    "1408 Cardigan Falls": rf"""
        (?={_HOUSE})(?:(?<=\b(?i:at|to|from)[ ])|(?=\d{{3}})(?!(?:19|20)\d\d[ ])|(?=[^,\n]{{5,40}},[ ]\p{{Lu}}))
        {_HOUSE}[ ](?:{_PROPER_STREET_WORD}[ ]){{1,3}}(?=\p{{Lu}}){_RARE_ROAD}
    """,
    "at 14 cardigan close": rf"""
        (?<=\b(?i:at|to|from|outside|is)[ ]){_HOUSE},?[ ](?:{_STREET_WORD}[ ]){{1,2}}{_OTHER_ROAD}
    """,
    "lives at 14 Broadmead": rf"(?={_HOUSE})(?<={_ADDRESS_CUE}){_NUMBERED_NAME}",
    "lives at Storgata 14": rf"(?=\p{{Lu}})(?<={_ADDRESS_CUE}){_TOWN}[ ]{_HOUSE}",
    "14 Broadmead, Apt. 2": rf"""
        {_HOUSE},?[ ](?!{_MONTH})(?:{_PROPER_STREET_WORD}[ ]){{0,3}}{_PROPER_STREET_WORD}
        (?={_GAP}{_UNIT}|,(?:[ ]{_TOWN},?){{1,3}}[ ]{_POSTCODE})
    """,
    "14 rue de la Paix": rf"{_HOUSE},?[ ]{_ROAD_BEFORE_NAME}\.?{_FOREIGN_NAME}",
    "Calle Mayor 14": rf"\b(?=\p{{Lu}}|ul\.)(?:{_ROAD_BEFORE_NAME}|Via)\.?{_FOREIGN_NAME},?[ ]{_HOUSE}",
    "Lindenstraße 14": rf"\b\p{{Lu}}[\p{{L}}-]{{2,30}}[ ]?{_ROAD_ENDING}(?<!ing|tie)[ ]{_HOUSE}",
    "Cardigan Road": rf"\b(?:{_PROPER}[ ]){{1,3}}(?=\p{{Lu}})(?!St\b){_ROAD}(?<!Wall[ ]Street)",
    "5th Avenue": rf"\b(?:{_DIRECTION}[ ])?{_ORDINAL}[ ](?=\p{{Lu}}){_ROAD}",
    "on Cardigan Close": rf"""
        (?<=\b(?:on|off)[ ])(?:{_PROPER}[ ]){{1,2}}(?:Close|Court|Drive|Hill|Place|Row|Square|St|Walk|Way)\b
    """,
    "Rose Cottage": rf"\b(?:{_PROPER}[ ]){{1,3}}{_HOME}(?<!State[ ]Farm)",
    "the hostel on Cardigan Road": rf"""
        \b(?i:the)[ ](?i:refuge|hostel|shelter|hospice|flats?|house)[ ](?:on|in)[ ](?:{_WORD}[ ]){{1,3}}{_ROAD}
    """,
    "PO Box 14": r"\b(?i:P\.?[ ]?O\.?[ ]Box|PSC[ ]\d{1,5},?[ ]Box|Unit[ ]\d{1,5},?[ ]Box)[ ]\d{1,6}\b",
    "Highway 14": rf"{_HOUSE}[ ](?:{_PROPER_STREET_WORD}[ ]){{0,2}}(?:Highway|Hwy|Route|Road|Rd)[ ]\d{{1,4}}\b",
}
ADDRESSES = {name: rf"{_BEFORE_STREET}(?:{street}){_AFTER_STREET}" for name, street in _STREETS.items()} | {
    "N8 7EX": rf"{_BRITISH_POSTCODE}|{_CANADIAN_POSTCODE}",
    "Dayton, OH 45402": rf"\b{_TOWN},[ ](?!ID){_STATE},?[ ]{_ZIP}",
    "postcode 2000": rf"""
        \b(?i:post(?:al)?[ _]?code|zip(?:[ _]?code)?)(?:[ ](?:is|was|of))?[\s:*"=>|]{{1,8}}
        \K(?:{_POSTCODE}|\d{{4,6}}\b|[A-Z]{{1,2}}\d\d?\b)
    """,
    "Street: Broadmead": rf"""
        (?<!(?i:ip|ipv\d|mac|e-?mail|web|wallet|server|network|contract)[ _])(?<![\p{{L}}])
        (?i:address(?:[ _]?line)?(?:[ _]?\d)?|street(?:[ _]name)?)[*"]{{0,2}}[ ]?:[ *"]{{0,4}}+
        \K(?=[\p{{Lu}}\d])(?![^\n"]{{0,40}}(?:@|\d\.\d|\w:\w))(?=[^\n"]{{0,40}}\d|(?<=(?i:street)\W+))
        {_ADDRESS_PART}(?:,?[ ](?:{_PARTICLE}[ ])?{_ADDRESS_PART}){{1,12}}
    """,
    "Flat 2": rf"(?=(?i:apartment|apt|flat)){_UNIT}(?![.,]\d|%|[ ]{_MEASURE})(?<!(?i:\ba[ ]flat)[ ]\w+)",
}

# Birth dates

_DAY = r"(?:[0-3]?\d)(?i:st|nd|rd|th)?"
_YEAR = r"(?:1[89]|20)\d\d"
_DATE = rf"""(?<![\w£$€/-])(?:
    {_YEAR}[-/.]\d\d?[-/.]\d\d?(?:T\d\d:\d\d(?::\d\d)?Z?)?
    | \d\d?[-/. ]\d\d?[-/. ](?:{_YEAR}|\d\d)
    | {_DAY}(?:[ ]of[ ]|\.?[ ]|[-/])?(?:{_MONTH}|\p{{L}}{{3}}(?=\d))(?:\.?,?[ ]?{_YEAR}|[-/ ]'?\d\d)?
    | {_DAY}\.?[ ](?:de[ ])?\p{{L}}{{3,10}}[ ](?:de[ ])?{_YEAR}
    | {_MONTH}\.?[ ](?:the[ ])?{_DAY}(?:,?[ ]{_YEAR})?
    | {_MONTH}(?:,?[ ]{_YEAR}|/\d\d)
    | {_YEAR}[01]\d[0-3]\d
    | [0-3]\d[0-3]\d{_YEAR}
)(?!\w)"""
_BIRTH_CUE = r"""(?<!\p{L})(?i:
    born|birth[ _-]?(?:day|date)|date[ _-]?of[ _-]?birth|d[./]?o[./]?b|b-?day
    | née?[ ]le|date[ ]de[ ]naissance|geboren|geburtsdatum|geboortedatum|nacid[oa]|nacimiento|nascita
)(?!\p{L})"""
# Between a cue and its date there is no other number, no end of a sentence and no word for another event.
_OTHER_EVENT = _any_of(r"date[ds]? paid due opened joined since until died signed sent started began \p{L}+ed\son")
_SAME_SENTENCE = rf"(?:(?!\b{_OTHER_EVENT})(?:[^\d.;?!\n]|(?<=\b(?:Mrs?|Ms|Dr|\p{{Lu}}))\.))"
DATE = regex.compile(_DATE, regex.VERBOSE)
BIRTH_CUE = regex.compile(_BIRTH_CUE, regex.VERBOSE)
BIRTH_DATES = {
    "born on 3 June 1984": rf"{_BIRTH_CUE}\.?{_SAME_SENTENCE}{{0,60}}?\K{_DATE}",
    "a label with its date on the next line": rf"""
        {_BIRTH_CUE}[ ]?(?:\([A-Za-z/-]{{3,10}}\))?[\s:*_"=>|-]{{1,20}}\K{_DATE}
    """,
    "a question and its answer": rf"""
        \byour\b[^.?\n]{{0,40}}{_BIRTH_CUE}[^\d.?\n]{{0,60}}[.?]\s{{1,4}}
        (?:{_SAME_SENTENCE}{{0,30}}[.!][ ])?{_SAME_SENTENCE}{{0,60}}?\K{_DATE}
    """,
    "3 June 1984 is my birthday": rf"{_DATE}(?=[ ](?:\(|(?:is|as)[ ](?:\p{{L}}+[ ]){{1,2}}){_BIRTH_CUE})",
    "born in 1984": rf"\b(?i:born(?:[ ]in)?|year[ ]of[ ]birth|birth[ ]year)[ :*]{{1,4}}\K{_YEAR}\b(?![-/.]\d)",
}

# Names. The language model finds most of them, and these cues find the ones that it does not know.

_TITLE = r"(?:Mr|Mrs|Ms|Miss|Mx|Dr|Prof|MR|MRS)\.?[ ]"
_NAME = rf"(?:{_TITLE})?\K(?:\p{{Lu}}\.?[ ]){{0,2}}{_PROPER}(?:[ ](?:\p{{Lu}}\.[ ]|{_PARTICLE}[ ])?{_PROPER}){{0,2}}"
_WHOSE = _any_of(
    "first last full middle given family maiden legal patient customer client applicant employee holder policyholder "
    "borrower claimant cardholder"
)
NAME_CUES = {
    "Mrs Okoro": rf"\b(?={_TITLE}){_NAME}(?!:)",
    "my name is Anne": rf"\b(?i:my[ ](?:{_WHOSE}[ ])?name(?:[ ]is|['\u2019]s))[ ]{_NAME}",
    "Surname: Okoro": rf"""
        (?:\b{_WHOSE}(?:['\u2019]s)?[ _]?(?i:name)|\b(?i:surname|forename)|^[\W\d]{{0,6}}(?i:name))
        (?:[ ]is[ ]|[*"]{{0,2}}[ ]?[:=|>][ *"]{{0,4}}){_NAME}(?!:)
    """,
    "Applicant: Anne Okoro": rf"""
        \b(?i:applicant|borrower|claimant|patient|policyholder|(?:account|card)[ ]?holder|witness|signed|signature|attn)
        [*"]{{0,2}}:[ *"]{{1,4}}(?={_PROPER}[ ]{_PROPER}[ ]?(?:[,("\r\n]|$)){_NAME}
    """,
    "I, Anne Okoro, agree": rf"\bI,[ ]{_NAME}(?=,)",
}
