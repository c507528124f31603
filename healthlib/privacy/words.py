# ruff: noqa: RUF001
"""The words that make a column private, and those that keep it ordinary. `names` says how they are matched.

Each list is a pattern. Accents and letter case do not count, and a space stands for any separator or for none.
Stems are found inside run-together words too. Words are not: there is an ip in zip and in tip.
"""

NUMBER = "(?:numbers?|nummern?|numero|numer|numarası|nomor|num|nbr|no|nr|номера?|番号|号码|號碼|号|번호)"
WHOSE = (
    "customer|cust|client|cliente|user|usr|member|employee|emp|patient|person|contact|buyer|owner|holder|sender|"
    "recipient|applicant|spouse|billing|shipping|home|work|office|primary|secondary|remote|source|src|dest|dst|kunden?|"
    "staff|worker|student|voter|respondent|mitarbeiter|empleado|funcionário|klienta|pracownika|клиента|сотрудника|ال"
)
# These leave a name's meaning as it is: phone_number_2, ip_raw, telefono_cliente.
FILLER = (
    f"{NUMBER}|{WHOSE}|id|code|value|val|raw|text|txt|str|int|hash|hashed|plain|enc|encrypted|masked|last|four|"
    "digits|full|old|new|alt|main|line|addr|address|v|e|of|de|del|do|da|du"
)

BIRTH_STEMS = (
    "birth(?!s| ?(?:rate|weight))|geburt(?!en)|geboorte|naissance|nacimiento|nascimento|nascita|date of death|"
    "urodzenia|рождения|doğum (?:tarihi|günü|yılı)|(?:tanggal|tgl|tahun) lahir|ngày sinh|födelse|生年月日|誕生日|"
    "出生(?:日期|年月|年份)|生日|생년월일|생일|ميلاد|जन्म (?:तिथि|दिन|तारीख)"
)
BIRTH_WORDS = "dob|d o b|bday|bdate|born|yob|geb dat(?:um)?|f(?:echa)? nac|d(?:ata|t) nasc"

SECRET_STEMS = (
    "social sec(?:urity)?|national (?:id|insurance)|passport|pasaport|passaporte?|passeport|paspoort|paszport|паспорт|"
    "reisepass|tax (?:payer )?id|steuer id|"
    f"(?:tax|licen[cs]e|card|account|acct|routing|insurance|medical record|nhs|medicare|identity) {NUMBER}(?![a-z])|"
    "(?:karten|konto|steuer|ausweis|person|versicherungs|rekening|burgerservice) nummer|drivers? (?:s )?licen[cs]e|"
    "licen[cs]e plate|codice fiscale|sécurité sociale|seguridad social|aadhaa?r|bank account|sort code|kimlik|"
    "num(?:ero)? (?:de )?(?:carte|tarjeta|cartão|cuenta)|numer (?:karty|konta)|номер (?:карты|счёта)|"
    "(?:nomor|no) rekening|身份证|身分證|护照|银行卡|卡号|マイナンバー|パスポート|口座番号|カード番号|"
    "주민 (?:등록 )?번호|여권|계좌 번호|카드 번호|رقم الهوية|جواز|आधार (?:संख्या|नंबर)|"
    "pass(?:word|wort|wd|phrase|code)|kennwort|contraseña|mot de passe|wachtwoord|hasło|пароль|kata sandi|密码|密碼|"
    "パスワード|暗証番号|비밀 번호|كلمة (?:المرور|السر)|पासवर्ड|secret(?!ar)|credential|"
    "(?:api|access|private|auth|signing|encryption|licen[cs]e|ssh) key|"
    "(?:api|access|auth|refresh|session|bearer) token(?!s)|salar(?:y|ies|io|is)|salaire|stipendio|sueldo|"
    "(?<!fett)(?<!alkohol)(?<!zucker)(?<!wasser)(?<!salz)geh(?:a|ae)lt"
)
SECRET_WORDS = (
    f"ssn|s s n|iban|cvv|cvc|cpf|dni|nif|nino|bsn|pesel|curp|mrn|itin|imei|pwd|pw|senha|jwt|otp|(?:cc|id) {NUMBER}|"
    "снилс|инн|tckn|şifre|parola|nik|ktp|npwp"
)

# These also begin the names of plain figures, such as phone_sales.
CONTACT_STEMS = (
    "(?<!i)(?<!head)(?<!smart)(?<!micro)phone|telefo+n[oeu]?|telepon|телефона?|电话|電話|手机|手機|携帯|전화|휴대폰|"
    "연락처|هاتف|جوال|फ़?ोन|मोबाइल|điện thoại|msisdn|whatsapp|(?:credit|debit) card|kreditkarte|ip addr(?:ess)?|"
    f"(?:mobile?|cell|handy|contact|mob|ph|ruf) {NUMBER}"
)
CONTACT_WORDS = (
    "tel|fax|mobile|cell|celular|cellulare|móvil|handy|ip|ipv|token|pin|pan|tin|sin|card|cc|patient|paciente|paziente|"
    "pacjent|пациент|pasien|contact"
)

PAY_STEMS = (
    "(?:annual|yearly|monthly|weekly|daily|household|base|basic|gross|hourly|net|overtime|take home|severance) pay|"
    "pay (?:rate|check|cheque|slip|grade|band)|(?:hourly|weekly|annual|monthly) earnings|(?<!se)(?<!sto)wage(?![nr])|"
    "remunera(?:tion|ción|ção|zione)|l(?:o|oe)hn|einkommen|verg(?:u|ue)tung|inkomen|"
    "(?:bruto|netto|uur|maand|jaar) loon|retribuzione|reddito|wynagrodzeni|pensja|zarobk|зарплат|заработн\\w+ плат|"
    "(?<!д)оклад|給与|給料|年収|月収|月給|時給|賃金|賞与|工资|工資|薪资|薪資|薪水|薪酬|月薪|年薪|급여|연봉|월급|임금|시급|"
    "راتب|رواتب|वेतन|तनख्वाह|tiền lương"
)
PAY_WORDS = (
    "(?:annual|yearly|monthly|household|personal|family|gross)?income|compensation|bonus|pension|loon|maaş|gaji|upah|"
    "penghasilan|renda|dochód"
)
PAY_ENDINGS = "(?:e?s|[ae]n?|ı|[а-я]{1,3})?"  # of a plural or a case
PAY_UNITS = (
    "amount|amt|usd|eur|gbp|chf|cents|k|per|hour|month|year|hourly|monthly|yearly|annual|gross|net|brutt?o|netto|base|"
    "rate|band|bracket|pokok|mensal|mensual|额|額|金额|金額|액"
)
OF_A_BUSINESS = (
    "(?<!household )(?<!personal )(?<!monthly )(?<!employee )(?<!customer )"
    "(?:net|operating|interest|other|comprehensive|rental|fee|fixed|investment|national|pre ?tax|sales|\\bad) ?income|"
    "(?:sign ?up|deposit|welcome|referral|promo|loyalty) ?bonus"
)

# Health, belief and the like. Their kind and their status are as telling as they are themselves.
SENSITIVE_STEMS = (
    "diagnos(?!tics?\\b)|diagnóstic[oa]|diagnoz|teşhis|medica(?:tion|ment|ción|ção)|medikament|medikation|medicine|"
    "medicijn|medicatie|fármaco|prescription|prescripción|al+erg(?:y|i)|s[yi]mptom|síntoma|disease|illness|disorder|"
    "comorbid|enfermedad|doença|maladie|malattia|patologi|krankheit|erkrankung|ziekte|chorob|hastalık|penyakit|"
    "disabilit|discapacidad|deficiência|behinderung|niepełnospraw|pregnan|schwanger|embarazo|grossesse|diabet|"
    "psychiatr|therap(?:y|ie)|terapia|blood (?:type|group|pressure|sugar)|blutgruppe|blutdruck|bloedgroep|"
    "(?:grupo|tipo|groupe|gruppo) sangui|grupa krwi|kan grubu|golongan darah|mental health|chief complaint|"
    "(?:health|medical|chronic) (?:condition|history|record|issue|problem|note)|(?:lab|covid test) result|"
    "(?:vaccination|smoking|immigration|marital|veteran) status|treatment plan|religi|konfession|godsdienst|wyznani|"
    "ethnic|ethnie|etnic|sexual|sexuel|sessual|seksual|cinsel|gender identity|"
    "(?:political|party) (?:party|view|affiliation|opinion|belief|leaning|orientation|preference)|parti politique|"
    "(?:trade|labou?r) union|union member|gewerkschaft|sindica[tl]|sindacato|syndicat(?!e|ion)|vakbond|sendika|"
    "nationalit|nacionalidad|nazionalità|staatsangeh|narodowość|citizenship|criminal|conviction|vorstrafe|biometric|"
    "диагноз|заболеван|болезн|лекарств|аллерги|симптом|инвалидност|беременн|группа крови|религи|вероисповедан|"
    "национальност|"
    "профсоюз|судимост|診断|诊断|診斷|病名|疾病|疾患|病歴|病史|既往歴|症状|处方|処方|药物|用药|服薬|过敏|アレルギー|"
    "血型|血液型|宗教|信仰|民族|种族|人種|性取向|性的指向|政治面貌|政党|진단|질병|질환|병명|증상|처방|약물|혈액형|"
    "종교|인종|민족|성적 지향|تشخيص|دواء|أدوية|ديانة|فصيلة الدم|निदान|बीमारी|दवा|धर्म|जाति|chẩn đoán|tôn giáo|dân tộc"
)
SENSITIVE_WORDS = "icd|snomed|hiv(?!e)|bmi|cancer|smoker|etnia|etnik|caste|agama|ilaç|obat|leki|вич|مرض|रोग"
SENSITIVE_DETAILS = (
    "status|type|kind|category|group|class|level|result|stage|primary|principal|cm|gm|pcs|código|kod|код"
)
# With any other word, these mean something else: screen_orientation, third_party, health_check.
SENSITIVE_ALONE = (
    "race|raza|raça|rasse|razza|раса|ırk|suku|faith|belief|creed|denomination|glaube|din|دين|orientation|union|party|"
    "partei|partido|partito|partij|партия|health|health status|treatment|drug|diagnostic(?!s)|dx|tanı|lek|"
    "pay$|earnings"
)
# As numbers, the others are scores, angles, banknotes and arms of a test.
NUMBERS_ALONE = "race|pay$|earnings|dx code|health status"

# Only text is private for these.
TEXT_STEMS = (
    "e mail|courriel|correo|e posta|почта|メール|邮箱|郵箱|电子邮件|이메일|بريد|ईमेल|cookie|ad+res+e?|dirección|"
    "direcciones|endereço|indirizz[oi]|anschrift|street|strasse|straat|domicili[oe]|logradouro|hausnummer|huisnummer|"
    "wohnsitz|alamat|адрес|улиц|住所|番地|地址|住址|街道|주소|عنوان|شارع|địa chỉ|apellido|cognom[ei]|sobrenome|prénom|"
    "nominativo|(?:voor|achter) naam|nazwisk|soyad|soyisim|efternamn|förnamn|фамили|отчество|氏名|姓名|名字|苗字|"
    "フリガナ|担当者|联系人|收件人|收货人|(?:顧客|客户|客戶|用户|会員|社員|患者|ユーザー) 名|성명|성함|담당자|수취인|"
    "(?:고객|회원|환자|사용자|직원) 명|उपनाम|họ tên"
)
TEXT_WORDS = (
    "mail|addr|login|salt|authorization|(?:ship|bill|deliver|sold|send|mail) to|calle|rua|rue|morada|ulica|sokak|cadde|"
    "mahalle|jalan|पता|imię|imiona|фио|姓|nachn|vorn"
)
PEOPLE = (
    "customer|client|cliente|kunden?|klant|klient|user|usuário|utilisateur|utente|benutzer|member|employee|empleado|"
    "person|(?<!user )agent|assignee|owner|author|manager|rep|salesperson|driver|doctor|physician|nurse|student|"
    "teacher|passenger|guest|cashier|reviewer|approver|recipient|sender|beneficiary|cardholder|mitarbeiter|"
    "ansprechpartner|empfänger|destinatário|destinataire|pracownik|müşteri|pelanggan|клиент|сотрудник|получатель"
)
HOLDERS = (  # people too
    "account|patient|subscriber|player|household|contact|visitor|staff|worker|courier|seller|donor|emp|cust|usr"
)
KIND_OF = "tipo|type|typ|segmento|тип"  # before one of these people, as in tipo_usuario

# A name is taken to be a person's unless it is plainly a thing's.
NAME_WORDS = "nom|nom[ei]|nombre|naam|namn|nama|isim|ismi|adı|имя|اسم|नाम"
NAME_STEMS = "名前|이름"
THINGS = (
    "airline|airport|app|brand|browser|campaign|carrier|category|channel|city|class|country|county|currency|day|"
    "department|device|event|experiment|feature|group|host|item|job|market|method|metric|model|month|os|page|plan|"
    "platform|product|provider|region|screen|segment|service|site|source|stage|state|station|status|step|store|table|"
    "quarter|week|weekday|season|period|"
    "team|tier|type|warehouse|producto|produto|produit|prodotto|produkt?|artikel|ürün|barang|categoría|catégorie|"
    "kategorie?|marca|marque|marken?|país|pays|paese|land|ciudad|cidade|ville|città|stadt|kota|şehir|tienda|loja|"
    "magasin|товара|продукта|файла|(?:ال)?منتج|उत्पाद|商品|製品|상품|제품"
)
PLACES = (
    "shop|branch|location|district|zone|area|plant|route|hotel|outlet|sku|article|sensor|machine|ad|geo|dept|"
    "restaurant|company"
)
OF_ONE_PERSON = "device|browser|host|provider"  # things, unless they have an id

# What is said of personal data is not itself personal: email_status, has_phone, median_salary.
OCCASION = " at (?!utc$|local$)"  # salary_at_hire is a salary, and no time
TALLIES = "count|cnt|total|rate|ratio|share|pct|percent|length|len|at|time|timestamp|ts"
ABOUT = (
    f"{TALLIES}|type|kind|status|state|flag|verified|valid|confirmed|provider|domain|brand|network|country|region|city|"
    "currency|source|channel|method|category|version|model|os|carrier|campaign|template|event|opt|optin|consent|"
    "enabled|required|attempts|resets?|strength|scope|类型|状态|品牌|型号|系统|種別|キャリア|유형"
)
SUMMARIES = "has|is|count|avg|average|mean|median|pct|share|anzahl|aantal|cantidad|qtd|liczba|jumlah|количество"
FIGURES = (
    "id|key|order|invoice|sku|ean|gtin|upc|isbn|seq|amount|amt|price|cost|value|revenue|sales|balance|cents|cap|gdp|"
    "population|people|count|total|sum|volume|views|bytes|size|time|timestamp|ts|at|epoch|date|ms|us|ns|duration"
)
