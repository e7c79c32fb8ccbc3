"""Common given names and surnames, and the code page in which Excel saves them. Written by a model."""

# ruff: noqa: RUF001

import random

NAMES = {
    "German": ("cp1252", "Jürgen Jörg Käthe Anna Björn Lukas", "Müller Schröder Weiß Schäfer Krüger Köhler"),
    "French": ("cp1252", "Hélène François Zoé Léa Jérôme Paul", "Lefèvre Bélanger Côté Ménard Noël Prévost"),
    "Spanish": ("cp1252", "José María Iñigo Lucía Andrés Pablo", "García Muñoz Pérez Sánchez Núñez López"),
    "Polish": ("cp1250", "Łukasz Michał Małgorzata Paweł Anna Piotr", "Wałęsa Wójcik Dąbrowski Zieliński Woźniak Król"),
    "Czech": ("cp1250", "Jiří Tomáš Kateřina Zdeněk Jana Ondřej", "Dvořák Novák Černý Procházka Kučera Němec"),
    "Russian": ("cp1251", "Иван Дмитрий Сергей Алексей Михаил Юрий", "Иванов Смирнов Кузнецов Попов Соколов Лебедев"),
    "Greek": ("cp1253", "Γιώργος Νίκος Δημήτρης Κώστας Γιάννης", "Παπαδόπουλος Νικολάου Γεωργίου Οικονόμου Βλάχος"),
    "Turkish": ("cp1254", "Ayşe Çağla İbrahim Gül Mehmet Barış", "Yılmaz Şahin Çelik Öztürk Doğan Aydın"),
    "Hebrew": ("cp1255", "דוד שרה משה רחל יוסף נועה", "כהן לוי מזרחי פרץ ביטון פרידמן"),
    "Arabic": ("cp1256", "محمد فاطمة أحمد مريم علي ليلى", "حسن الخطيب إبراهيم المصري منصور الحداد"),
    "Lithuanian": ("cp1257", "Jonas Šarūnas Mindaugas Kęstutis Tomas", "Stankevičius Žukauskas Vaitkevičius Šimkus"),
    "Korean": ("cp949", "김 이 박 최 정 강", "민수 서연 지훈 하은 도윤 지우"),
    "Japanese": ("cp932", "佐藤 鈴木 高橋 田中 伊藤 渡辺", "太郎 花子 翔太 さくら 健一 美咲"),
    "Simplified Chinese": ("gb18030", "王 李 张 刘 陈 杨", "伟 秀英 建华 丽娟 志强 晓明"),
    "Traditional Chinese": ("cp950", "陳 林 黃 張 李 王", "志明 淑芬 家豪 雅婷 俊傑 怡君"),
}


def class_lists(rows, each):
    """Yield a language, its code page and a list as text, `each` times for every language."""
    pick = random.Random(0).choice
    for language, (encoding, first, second) in NAMES.items():
        space = "" if encoding in ("cp949", "gb18030", "cp950") else " "
        for _ in range(each):
            lines = [f"s{n}@example.org,{pick(first.split())}{space}{pick(second.split())}" for n in range(rows)]
            yield language, encoding, "\r\n".join(["email,name", *lines, ""])
