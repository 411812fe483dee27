"""What the name of a field says of its content."""

import re
import unicodedata
from enum import Enum, auto


class Meaning(Enum):
    REPLY = auto()  # what a model wrote
    DOUBTFUL = auto()  # a reply's name with a word that casts doubt, as in `system_output` or `sample_response`
    ANSWER = auto()  # a model's, or the expected one
    TEXT = auto()  # a text that anyone may have written, such as `content` or `summary`
    PROMPT = auto()
    CONTEXT = auto()  # what else the model was given
    EXPECTED = auto()
    DETAIL = auto()  # something about the row: an id, a count, a grade or a remark
    UNKNOWN = auto()


# No model wrote these.
INPUTS = (Meaning.PROMPT, Meaning.CONTEXT, Meaning.EXPECTED)


def _any_of(words: str) -> re.Pattern[str]:
    """Whole words, also in the plural. Chinese, Japanese and Korean ones count inside a word too."""
    spaced = [word for word in words.split() if word[0] < "\u2e80"]
    unspaced = [word for word in words.split() if word not in spaced]
    return re.compile("|".join([rf"\b(?:{'|'.join(spaced)})s?\b", *unspaced]))


_LONGEST_NAME = 5  # words
_REPLY = _any_of(
    "reply replies response resp completion output generation generated prediction predicted predict pred"
    " assistant sampled chosen rejected"
    " salida sortie ausgabe saida 回复 输出 出力 応答 응답 출력"
)
_ANSWER = _any_of(
    "answer ans actual respuesta reponse antwort resposta risposta antwoord svar odpowiedz ответ 回答 答案 답변"
)
_TEXT = _any_of("text content result summary translation caption hypothesis candidate body texto texte")
_INSIDE_A_REPLY = _any_of("text content message value body turn part raw")
_MAKER = _any_of("model llm ai ia ki bot chatbot agent rag modelo modele modell modello модели 模型 モデル 모델")
_MODEL_FAMILY = _any_of("gpt chatgpt claude gemini gemma llama mistral mixtral qwen deepseek phi grok vicuna")
_PROMPT = _any_of(
    "prompt question q query input instruction request user problem"
    " pregunta frage pergunta domanda vraag pytanie вопрос 问题 输入 質問 入力 질문"
)
_CONTEXT = _any_of("system context source src document doc article passage retrieved retrieval chunk citation")
_EXPECTED = _any_of(
    "expected gold golden reference ref target truth gt true ideal correct incorrect label want human"
    " desired canonical"
    r" esperad[ao] correcta attendue? erwartete? attesa эталон\w* правильный 参考 标准 正确 期望 期待 正解 模範 정답"
)
_DOUBT = _any_of("example sample original previous best")
# A data set has no such fields, and a log of a model's calls often does.
_OF_A_RUN = _any_of(
    "generator latency duration usage token temperature cost timestamp session trace finish feedback judge retrieved"
)
_ENDING = re.compile(r"\b(?:finish|stop|done|completion) reason(?: reason| type)?$")
# These make a detail of all that is inside them.
_REMARK = _any_of(
    "judge judgment judgement grader grading eval evaluation evaluator critique feedback review reviewer annotation"
    " reasoning thinking thought rationale explanation error usage token logprob metric score header"
    " config spec setting param parameter arg kwarg template prefix suffix schema tool delta"
)
# These do so only at the end of a name: `response_model` is a detail, and `model_response` is not.
_DETAIL = _any_of(
    "id uuid key hash index name title type kind role format mode status state code reason version model llm"
    " time timestamp date at ms sec second latency duration length len count size word char cost price rating grade"
    " quality verdict confidence file path dir url lang language locale category topic tag note comment description"
)


def words_of(name: str) -> str:
    """`Réponse_modelID2` gives `reponse model id`."""
    bare = re.sub("(?<=[a-zA-Z])[\u0300-\u036f]", "", unicodedata.normalize("NFD", name))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", unicodedata.normalize("NFC", bare))
    return " ".join(re.findall(r"[^\W\d_]+", spaced.lower()))


def meaning_of(keys: tuple[str, ...]) -> Meaning:
    """Of a field, from the keys that lead to it."""
    whole, outer, own = words_of(" ".join(keys)), words_of(" ".join(keys[:-1])), words_of(keys[-1])
    if len(own.split()) > _LONGEST_NAME and not _MODEL_FAMILY.search(own):
        return Meaning.UNKNOWN  # a sentence, as in the first row of a file with no header
    # In `predicted_label` the last word is what the model was asked for.
    is_predicted = own.startswith("predicted ")
    if _REMARK.search(whole) or (_DETAIL.fullmatch(last_word(keys[-1])) and not is_predicted):
        return Meaning.DETAIL
    if _EXPECTED.search(outer if is_predicted else whole):
        return Meaning.EXPECTED
    names_a_reply = _REPLY.search(own) or _ANSWER.search(own)
    if names_a_reply and any(words.search(own) for words in (_CONTEXT, _PROMPT, _DOUBT)):
        return Meaning.DOUBTFUL
    if _CONTEXT.search(whole):
        return Meaning.CONTEXT
    if _PROMPT.search(whole):
        return Meaning.PROMPT
    is_text = _ANSWER.search(own) or _TEXT.search(own)
    is_a_models = _MAKER.search(own) or _REPLY.search(outer) or _MODEL_FAMILY.search(outer) or "choices" in keys[:-1]
    if _REPLY.search(own) or _MODEL_FAMILY.match(own) or (is_a_models and (is_text or _INSIDE_A_REPLY.search(own))):
        return Meaning.REPLY
    if is_text:
        return Meaning.ANSWER if _ANSWER.search(own) else Meaning.TEXT
    return Meaning.PROMPT if own == "message" else Meaning.UNKNOWN


def last_word(key: str) -> str:
    """Before any unit in brackets."""
    return words_of(key.partition("(")[0]).rpartition(" ")[2]


def is_the_reply_itself(key: str) -> bool:
    """As `model_output` is. `output_valid` may only say something about it."""
    return key.lower().startswith("pred") or any(words.search(last_word(key)) for words in (_REPLY, _ANSWER, _TEXT))


def tells_of_a_model(key: str) -> bool:
    return any(words.search(words_of(key)) for words in (_MAKER, _REPLY, _ANSWER))


def tells_of_a_run(key: str) -> bool:
    return any(words.search(words_of(key)) for words in (_MAKER, _OF_A_RUN))


def names_a_model(key: str) -> bool:
    return bool(_MODEL_FAMILY.search(words_of(key)))


def is_an_ending(keys: tuple[str, ...]) -> bool:
    """As `finish_reason` is, or HELM's `finish_reason.reason`. A judge's does not count."""
    whole = words_of(" ".join(keys))
    return bool(_ENDING.search(whole)) and not _REMARK.search(whole)
