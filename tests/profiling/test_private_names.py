"""Names that make a column private, in many languages, and ordinary ones that look like them."""

import pytest

from healthlib.privacy import Policy

PERSONAL = {
    ("health", "text"): "icd10 ICD_10_CM icd10code medication Medications diagnóstico Diagnose Hauptdiagnose "
    "primaryDiagnosis diagnosis_category allergies symptoms blood_type hiv_status disability_type treatment "
    "patient_condition Krankheit médicament malattia ziekte choroby hastalık penyakit диагноз КодДиагноза 診断名 诊断 "
    "진단명 التشخيص निदान mental_health_notes pregnancy_status diagnosis_at_admission",
    (
        "health",
        "integer",
    ): "icd9 bmi blood_pressure diagnosis_code diagnosis_id hiv_status cancer_stage religion_id race dx_code "
    "health_status",
    ("belief", "text"): "religion Religionszugehörigkeit religião wyznanie вероисповедание 宗教 종교 الديانة धर्म "
    "agama ethnicity ethnicGroup race orientation sexual_orientation orientación_sexual union union_membership "
    "tradeunion Gewerkschaft party party_affiliation politicalParty voter_party caste 民族 nationality",
    ("pay", "integer"): "salaries wages wage_eur hourlywage income incomes annualIncome household_income grossincome "
    "household_net_income Bruttolohn Stundenlöhne Monatsgehälter Einkommen bonus pay pay_rate netpay salário_base "
    "rémunération reddito brutoloon wynagrodzenie зарплата ЗаработнаяПлата maaş MAAŞ gaji_pokok 給与 年収 工资 연봉 "
    "الراتب वेतन salary_at_hire stay_at_home_salary stay_at_home_salary_at_hire wage_rate",
    ("names", "text"): "nazwisko imię фамилия Имя ФИО 氏名 姓名 顧客名 名前 이름 고객명 soyadı müşteri_adı الاسم नाम "
    "nama nama_lengkap apellidos nombres prénoms cognomi achternaam Vornamen Kundenname surnames customers usuario",
    ("addresses", "text"): "ship_to billTo shipto calle 住所 收货地址 주소 адрес_доставки улица ulica adres Straße "
    "Lieferanschrift straatnaam rue rua endereços indirizzo alamat العنوان पता addresses ｅｍａｉｌ メールアドレス "
    "ips email_at_signup work_at_home_address created_at_ip",
    ("numbers", "integer"): "phone_numbers account_numbers ssns телефон номер_телефона 電話番号 手机号 전화번호 "
    "رقم_الهاتف nomor_telepon numer_telefonu Rufnummer 身份证号 снилс tc_kimlik_no",
    ("births", "date"): "data_urodzenia дата_рождения doğum_tarihi tanggal_lahir 生年月日 出生日期 생년월일 "
    "تاريخ_الميلاد",
}
ORDINARY = {
    "integer": "revenue net_income operatingIncome interest_income income_tax shipping_cost health_score party_size "
    "race_id bonus_points wager sewage Belohnung Fettgehalt cancer_deaths diabetes_cases medication_count payments "
    "pay_days apple_pay earnings_per_share total_wages avg_income Anzahl_Diagnosen doses_administered Umsatz ingresos "
    "выручка цена 売上 数量 金额 매출 电话数 price quantity tokens cards contacts birth_count salary_total "
    "password_length health treatment orientation denomination dx signup_bonus ad_income доклад",
    "text": "product_name country pays hive status health_check service_health_status screen_orientation third_party "
    "credit_union weather_condition item_condition treatment_group race_track trace_id diagnostics allergens "
    "ship_mode ship_to_country shipping_status payment_method pay_type income_type wager_type Wagen vaccine gender "
    "region nombre_producto nom_du_produit Produktname ürün_adı nama_produk имя_файла 商品名 商品名前 产品名称 상품명 "
    "상품이름 اسم_المنتج nazwa_produktu страна статус 国家 Land país category currency admin ad ad_group queue "
    "true_label email_count email_sent_at last_login_at password_changed_at pay_status syndication tipo_usuario "
    "手机品牌 携帯キャリア last_login_at_utc status_at_close",
    "date": "diagnosis_date pay_date ship_to_date 注文日 дата_заказа",
}


@pytest.mark.parametrize(("about", "kind"), PERSONAL)
def test_personal_names(about, kind):
    assert [name for name in PERSONAL[about, kind].split() if not Policy().hides(name, kind)] == []


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_names(kind):
    assert [name for name in ORDINARY[kind].split() if Policy().hides(name, kind)] == []
