"""The words that the checks know.

The lists are fullest for English. In a language that they miss, a claim is still held to its quote, its
numbers and its words, but a request or a negation may go unnoticed.
"""

import regex

from lg_learning.text import word_set

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"


def phrases(spaced: str, unspaced: str = "", *, before: str = r"\b") -> regex.Pattern[str]:
    """Matches any of the alternatives, which white space separates. `_` stands for a space."""
    pattern = rf"{before}(?:{'|'.join(spaced.split())})\b".replace("_", r"\s+")
    return regex.compile("|".join([pattern, *unspaced.split()]), regex.IGNORECASE)


ENGLISH = word_set("""i my the is are you your to and of for it that this with what how have has please can
    be at we our from about not does she they his always never use thanks""")
THE_USER = word_set(
    "i user users usuario usuaria nutzer benutzer utilisateur utente gebruiker anvandaren пользователь"
)
FILLER = (
    ENGLISH
    | THE_USER
    | word_set("""a an am as been being but by d did do had he her hers him himself herself if in into its ll
    m me mine myself no on or re s so t than their them themselves then there these those us ve was were
    when which who whom will would should could must also too very really just quite much some any all
    each every now currently usually often still own owns got get gets says said mentioned stated known
    one ca wo up out well actually here el la los las un una de del es y en al der die das ein eine einen
    ist und le les une est et du o os um uma e il di het een 用 户 的 了 是 我 は が の を に で す ま 私""")
)
SMALL_TALK = word_set("""hi hello hey hiya howdy yo morning afternoon evening night good bye goodbye later see
    soon thank thx ty cheers lot many great cool nice perfect awesome ok okay alright fine sorry lol haha
    hmm oh ah wow welcome helps helped helpful again day doing going today hola gracias adios buenos
    buenas dias bonjour salut merci beaucoup hallo danke tschuss guten tag ciao grazie ola obrigado
    obrigada hej tack hoi bedankt привет спасибо пока 你 您 好 谢 再 见""")
PLACEHOLDER = regex.compile(
    r"\W*(?:none|null|nil|n/?a|unknown|unspecified|undefined|string|text|name|value|tbd|anonymous|assistant"
    r"|(?:the )?user"
    r"|not (?:\w+ )?(?:specified|provided|given|mentioned|stated|known|available|applicable))?\W*"
    r"|<[^<>]*>|\[[^\[\]]*\]|\{[^{}]*\}",
    regex.IGNORECASE,
)
NUMBERS = dict(
    zip(
        "two three four five six seven eight nine ten eleven twelve".split(),  # noqa: SIM905
        map(str, range(2, 13)),
        strict=True,
    )
)

LIKING, HOME, WORK, NAMING = "<liking>", "<home>", "<work>", "<naming>"
TOPICS = {
    LIKING: "prefer preference like love enjoy want favourite favorite favor fan rather fond keen choose",
    HOME: """live move based reside resident relocate home settled wohne wohnt gezogen umgezogen vivo vive
    mudé mudó habite déménagé moro mora woon woont bor живу живёт переехал переехала 住 搬""",
    WORK: "work job employed employer employee joined hired profession occupation career",
    NAMING: "name called",
}
"""Words that frame a fact. One of a group may stand for another."""
SYNONYMS = (
    "child children kid",
    "mother mum mom",
    "father dad",
    "seat sit",
    "answer reply response respond",
    "short brief concise",
    "allergy allergic",
    "flight fly",
)

NEGATION = phrases(
    r"""not no never none neither nor cannot \w+n't dont cant doesnt without non avoid\w* hat(?:e|es|ed)
    dislik\w+ stop(?:s|ped)? quit gave_up given_up used_to former(?:ly)? previously ex instead_of rather_than
    left(?!-) mov(?:ed|ing)_(?:away_|out_)?(?:from|of) (?:switched|changed)_from
    nicht kein\w* nie ohne pas jamais sans nunca sin não sem niet geen inte aldrig nie не нет никогда без""",
    "不 没 沒 讨厌 ない ません 嫌い 않 싫",
)
NEGATION_ENDS = phrases(r"to(?=_(?-i:\p{Lu})) for(?=_(?-i:\p{Lu})) but and_(?:now|am|have)")
CHANGE = phrases(
    r"""now nowadays these_days any_?more no_longer instead actually correction moved? moving relocated
    switch\w* chang\w+ became become quit left stopped gave_up given_up sold new started joined promoted
    postponed rescheduled cancell?ed turned meant mistake wrong died passed_away broke_up divorced married
    jetzt nun mehr \w*gezogen ahora ya mud\w+ maintenant plus déménagé agora ora nu теперь больше
    переехал\w*""",
    "现在 不再 搬 改 换 今は 引っ越 이제",
)
CORRECTION = phrases("actually sorry correction i_meant? my_mistake scratch_that make_that")
ADDITION = phrases("also too as_well another second additionally besides auch también aussi também", "也 还")
ACCUMULATES = phrases(r"allerg\w+ intoleran\w+ speaks? plays? owns? has have keeps?", "过敏 アレルギー")
AVOIDED = phrases(r"allerg\w+ intoleran\w+ restrict\w+ exclu\w+")
PAST = phrases("was were had did used_to formerly previously lived worked liked loved")
FUTURE = phrases("will going_to plans? planning about_to")
WISH = phrases("always please")
MOVED = phrases("moved relocated now")
ORDERING = phrases("over than to from before after")
PREPOSITIONS = word_set("on in for when while during at with since as")

RELATION = phrases(
    r"""friends? colleagues? co-?workers? boss manager customers? clients? patients? neighbou?rs?
    roommates? flatmates? partner husband wife spouse girlfriend boyfriend fiancée? sisters? brothers?
    siblings? mother father mum mom dad parents? sons? daughters? kids? child children baby aunt uncle
    cousins? nieces? nephews? grand(?:m|p|f|s|d|ch)\w+ dogs? cats? puppy character freund\w* schwester
    bruder mutter vater tochter sohn amig[oa]s? herman[oa] madre padre hij[oa] espos[oa] amie? sœur frère
    mère père fils fille irmão? сестра брат друг подруга""",
    "朋友 同事 姐 妹 哥 弟 妈 爸 儿子 女儿 妻子 丈夫 老婆 老公 客户 友達 친구",
)
THIRD_PERSON = phrases("he she they his her their", "他 她 彼")
REFERS_BACK = phrases("he she they it his her their its him them that this there", "他 她 它 彼")
FIRST_PERSON = phrases(
    r"i me my mine we our ich mein\w* je j(?=') mon ma mes yo mi mis soy tengo eu meu minha ik mijn jag я",
    "我 私 僕 저는 나는",
)
_AUXILIARY = "am|was|have|do|did|can|could|should|shall|would|will|may|must"
SELF_STATEMENT = phrases(
    rf"""i'm i've i_am i_(?:don't|can't) ^as_an? call_me
    (?<!^\W*(?:is|are|was|were|does|did|has|will)_)(?:my|our)
    (?:the_\w+_)?(?<!\b(?:{_AUXILIARY})_)i_(?!need|want|wonder|was_wonder|(?:{_AUXILIARY})\b)\w+
    (?<!do_)i_have ich_(?:bin|habe) mein\w* je_suis j'ai mon soy tengo mi sou tenho meu minha ik_ben
    jag_är у_меня""",
    "我(?:是|有|对|的|住)",
)
SELF_DESCRIPTION = phrases(
    """(?:i|we)(?:'m|'re|'ve|_am|_are) (?:i|we)_(?:just_)?(?:have|had|got|became|started|own|live|work|use)
    i_(?:like|love|prefer|hate|only|always|never|can't|don't(?!_(?:know|think|understand|get)))"""
)
LASTING = phrases(
    """always never from_now_on from_here_on going_forward in_(?:the_)?future every_time whenever by_default
    (?<!you_)remember keep_in_mind everything_in your_(?:answers|replies|responses)
    note_that call_me immer siempre toujours sempre всегда""",
    "总是 以后 记住",
)
_OPENING = r"^\W*(?:(?:please|and|so|now|also|then|just|ok|okay|hi|hey|hello|but)\W+)*"
REQUEST = phrases(
    """what what's which who who's whose where where's why how how's when(?!_(?:i|we|you)\\b)
    (?:is|are|am|was|were|do|does|did|can|could|would|will|should|shall|may|have|has)_(?:i|you|we|it|there|the|my)
    write tell show give find list explain describe calculate compute convert summari[sz]e make create
    generate draft suggest recommend help check look search book cancel send get pull fetch fix compare
    define name(?!_is|'s|:) play set open run solve
    i_(?:was_wondering|wonder|want_to_know|need_to_know|need_help)""",
    before=_OPENING,
)
ORDER = regex.compile(
    _OPENING
    + r"""(?:reserve|charge|bill|pay|refund|transfer|order|buy|put|move|shift|add|remove|delete|update|change
    |(?:re)?schedule|cancel|track|trace|ship|deliver|return|exchange|renew|upgrade|reset|email|forward|remind
    |arrange|quote|identify|print|download|upload|close|submit|approve|assign|apply|confirm|withdraw)
    \s+(?:(?:an?|the|this|that|these|those|it|them|me|us|my|our)\b|[\p{Sc}\d])""",
    regex.IGNORECASE | regex.VERBOSE,
)
"""A thing to do once, up to the start of its object. Without one the verb may be a noun: "Bill is my son"."""
MAKE_BELIEVE = phrases(
    """imagine pretend suppose what_if let's_(?:say|pretend|imagine) hypothetically role-?play act_as
    translate rewrite rephrase proofread how_do_(?:i|you)_say in_my_(?:story|novel|game)""",
    "假设 假如 翻译",
    before=_OPENING + r"(?:(?:can|could|would)\s+you\s+(?:please\s+)?)?",
)
UNREAL = phrases("if whether wish unless", "如果")
PASSING = phrases(
    r"""still_(?:\w+ing|here|there) right_now at_the_moment just_(?:\w+ing|curious) be_right_back brb
    (?:one|a)_(?:sec|second|moment|minute)(?=\W*$)
    i(?:'m|_am)_(?:so_|a_bit_|really_|very_)?(?:back|bored|tired|hungry|sleepy|done|confused|ready|curious)"""
)
AWAY = phrases("visit\\w* trip travell?ing flying fly flight holiday vacation staying until till")
AGREEMENT = phrases(
    "yes yeah yep correct exactly right indeed i_am i_do ja oui sí sim да", "^是 ^对 ^はい", before=r"^\W*"
)
INTRODUCES_NAME = phrases(
    """name(?:'s|_is|:)? names? call_me called go_by known_as address_me_as refer_to_me_as nickname_is
    short_for prefer regards thanks cheers"""
)
INTRODUCES_SELF = regex.compile(r"\b(?:i'?m|i am|it's|this is)\s+(?:\p{Lu}\w*\.?\s+)*$", regex.IGNORECASE)
FIELD_TOPICS = {
    HOME: phrases("city town country location address residence"),
    WORK: phrases("job role employer company occupation profession workplace"),
}
NAME_FIELDS = word_set("name preferred_name first_name last_name full_name nickname given_name family_name")
SETTING_VERBS = word_set("speak use answer unit")
