"""Short messages to a bank, written and labelled by a model."""

MESSAGES = {
    "English": "Please move my payment to the 15th.|Can I get a refund?|I lost my job and cannot pay this month|Why was I charged twice for LN-004211?|My card was stolen yesterday|change payment date pls|I want to close my account.|Payday moved, need the 28th instead",
    "German": "Bitte verschieben Sie meine Rate auf den 15.|Kann ich eine Erstattung bekommen?|Ich habe meine Arbeit verloren und kann nicht zahlen|Warum wurde zweimal abgebucht?|Meine Karte wurde gestern gestohlen|Ich möchte mein Konto kündigen.",
    "French": "Merci de décaler mon prélèvement au 15.|Puis-je être remboursé ?|J'ai perdu mon emploi et je ne peux pas payer|Pourquoi ai-je été débité deux fois ?|Ma carte a été volée hier|Je veux fermer mon compte.",
    "Spanish": "Por favor, cambien mi pago al día 15.|¿Puedo pedir un reembolso?|He perdido mi trabajo y no puedo pagar este mes|¿Por qué me han cobrado dos veces?|Ayer me robaron la tarjeta|Quiero cerrar mi cuenta.",
    "Italian": "Per favore spostate la rata al 15.|Posso avere un rimborso?|Ho perso il lavoro e non riesco a pagare|Perché mi avete addebitato due volte?|Ieri mi hanno rubato la carta|Voglio chiudere il mio conto.",
    "Portuguese": "Por favor, mudem o meu pagamento para o dia 15.|Posso pedir um reembolso?|Perdi o emprego e não consigo pagar este mês|Porque fui cobrado duas vezes?|O meu cartão foi roubado ontem|Quero encerrar a minha conta.",
    "Dutch": "Wilt u mijn betaling naar de 15e verplaatsen?|Kan ik mijn geld terugkrijgen?|Ik ben mijn baan kwijt en kan niet betalen|Waarom is er twee keer afgeschreven?|Mijn pas is gisteren gestolen|Ik wil mijn rekening opzeggen.",
    "Polish": "Proszę przesunąć ratę na 15.|Czy mogę dostać zwrot?|Straciłem pracę i nie mogę zapłacić|Dlaczego pobrano opłatę dwa razy?|Wczoraj skradziono mi kartę|Chcę zamknąć konto.",
    "Welsh": "A gaf i ad-daliad os gwelwch yn dda?|Rwyf wedi colli fy swydd|Hoffwn gau fy nghyfrif.",
    "Swedish": "Kan jag få pengarna tillbaka?|Mitt kort blev stulet igår|Jag vill avsluta mitt konto.",
    "Russian": "Можно вернуть деньги?|Вчера мою карту украли|Я хочу закрыть свой счёт.",
    "Arabic": "هل يمكنني استرداد المبلغ؟|سرقت بطاقتي أمس|أريد إغلاق حسابي",
    "Chinese": "我可以申请退款吗|我的卡昨天被偷了|请把还款日改到15号",
    "Japanese": "返金してもらえますか|昨日カードを盗まれました|口座を解約したいです",
}
LABELLED = [(language, message) for language, messages in MESSAGES.items() for message in messages.split("|")]
