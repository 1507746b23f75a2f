import pytest

from turnlog.attachments.extractors import extract

PROSE = "Le café était fermé, mais l\u2019hôtel “Étoile” coûtait 20 € près de la forêt.\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends_give_the_same_text(text_of, encoding, ending):
    assert text_of((PROSE * 2).replace("\n", ending).encode(encoding), "a.txt") == PROSE * 2


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_accents_far_down_a_long_file_survive(text_of, encoding):
    text = "plain\n" * 200_000 + PROSE
    assert text_of(text.encode(encoding), "a.txt") == text


def test_a_limit_gives_a_prefix_that_ends_at_a_character(text_of):
    assert text_of("日本語" * 100_000, "a.txt", limit=7) == "日本語"


def test_text_of_just_the_limit_is_complete(saved, out):
    assert extract(saved("12345"), "text", out, 5)


TABLE = "name\tprice\nMüller, J\t1,5\nRené\t01/02/2024\n"


@pytest.mark.parametrize(
    "content",
    [
        'name,price\n"Müller, J","1,5"\nRené,01/02/2024\n',
        'name, price\n"Müller, J", "1,5"\nRené, 01/02/2024',
        "name;price\rMüller, J;1,5\rRené;01/02/2024\r",
        "\n;\nname;price;\n\nMüller, J;1,5;\n;;\nRené;01/02/2024;\n\n",
        "sep=|\r\nname|price\r\nMüller, J|1,5\r\nRené|01/02/2024\r\n",
        TABLE.encode("utf-16"),
        TABLE.replace("\t", ";").encode("cp1252"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text_of, content):
    assert text_of(content, "a.csv") == TABLE


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("Sales, 2024\n\na;b\n1,5;2\n", "Sales, 2024\na\tb\n1,5\t2\n"),
        ("Sales\nMarch\na,b\nx,2\n", "Sales\nMarch\na\tb\nx\t2\n"),
        ("price\n1,5\n2,25\n3\n", "price\n1,5\n2,25\n3\n"),
        ("1,5;2,5\n3,5;4,5\n", "1,5\t2,5\n3,5\t4,5\n"),
        ('a,b\n"two\nlines",007\n', 'a\tb\n"two\nlines"\t007\n'),
        (
            "名前,住所\n髙橋,東京都\n佐藤,大阪府\n".encode("cp932"),
            "名前\t住所\n髙橋\t東京都\n佐藤\t大阪府\n",
        ),
    ],
)
def test_titles_and_values_are_kept_as_typed(text_of, content, text):
    assert text_of(content, "a.csv") == text


def test_a_long_table_loses_nothing_between_chunks(text_of):
    rows = [f'{n},"é\n{n}"' for n in range(40_000)]
    assert text_of("\r\n".join(rows), "a.csv") == "\n".join(rows).replace(",", "\t") + "\n"


def test_quotes_in_a_tsv_that_does_not_quote_are_text(text_of):
    rows = '1\t"Best film ever\t5\n2\tfine\t3\n3\tsaid "ok" then\t4\n4\t"Jaws" is good\t2\n'
    assert text_of(rows.encode(), "a.tsv") == rows
