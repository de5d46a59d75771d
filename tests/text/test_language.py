import pytest

from set_lm.text.language import foreign_words
from tests import made_up
from tests.tagged_data import FRENCH


@pytest.mark.parametrize(
    "text",
    [
        " ".join(FRENCH),
        "Der Hund ist nicht mit dem Kind auf den Markt gegangen, und wir haben auch eine Katze, die sich freut.",
        "El perro no quiere comer con los niños, pero es muy bueno para una casa como la de su tía.",
        "Вчера мы долго гуляли по старому городу и говорили о новых книгах.",
        "今天天气很好，我们去公园散步。孩子们在玩，老人在下棋。风很轻，花开了，鸟在叫，大家都高兴。",
    ],
)
def test_another_language_is_recognized(text):
    assert foreign_words([text])


@pytest.mark.parametrize(
    "text",
    [
        " ".join(made_up.sentences(20)),
        "Jean de La Fontaine, Ludwig van Beethoven, Émile Zola, Óscar de la Renta, Charles de Gaulle, Лев Толстой",
        "for el in els:\n  op = se.get(el); di = lo + hi\n  if op: return des, ne, le, ja\n" + "x = read(path)\n" * 20,
        "12.5 kg 3,400 km 0x1F 1999-04-01 BRCA1 TP53 α β γ δ ε ζ η θ λ",
        "play jazz; set alarm; weather tomorrow; café près de moi",
        "The menu of the café had crème brûlée, pâté de la maison, jalapeño and piña colada, and it was très chic.",
        "",
    ],
)
def test_english_with_names_code_or_numbers_is_not(text):
    assert not foreign_words([text] * 20)
