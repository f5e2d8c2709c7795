"""What a failure means, judged by its words first and its HTTP status last.

Providers disagree about statuses: "out of money" comes as 400, 402, 403, 429 and 500.
"""

import re
import unicodedata

USAGE = "usage-limit-or-balance"
AUTH = "auth-failed"
UNAVAILABLE = "provider-unavailable"
TIMEOUT = "timeout"
TOOLING = "tooling-error"
UNKNOWN = "unknown-error"
WARNING_TYPES = (USAGE, AUTH, UNAVAILABLE, TIMEOUT, TOOLING, UNKNOWN)

_HEAD, _TAIL = 3000, 5000


def _any(phrases: str) -> str:
    """Phrases part at a semicolon or a line's end; `~` spans a few words of one sentence."""
    parts = (part.strip() for part in re.split(r"[;\n]", phrases))
    return "|".join(filter(None, parts)).replace("~", r"(?:[^.\n]|\.(?=\w)){0,50}?")


def _status(codes: str) -> str:
    """An HTTP status, as opposed to a line number, a port or a count."""
    lead = r"(?:^|\n|\b(?:status|code|http(?:/[\d.]+)?|error|err|failed|returned|got|with|received)"
    alone = r"(?![\w-]|[.,:]\d| (?:ms|bytes|files|lines|tests|tokens|errors))"
    return rf"{lead}\W{{0,6}}|[(\[]|: )(?:{codes}){alone}|\b(?:{codes}) (?:status|error|response)"


_THIS_MACHINE = _any(r"""
    disk quota; no space left; out of memory; \benospc\b; \benomem\b; too many open files
    (?:recursion|memory|heap|file size|cpu time) limit; command not found; \bspawn ~\benoent
    (?:syntax|name|import|module not found|reference|attribute|assertion) error\b
""")
_MONEY = _any(r"""
    (?:insufficient|not enough|\bno|out of|negative|\blow) (?:\w+ ){0,2}(?:balance|credits?|funds)\b
    \b(?:balance|credits?|funds|budget|wallet)\b~(?:insufficient|too low|exhaust|deplet|not enough)
    \b(?:balance|credits?|budget)\b~(?:exceeded|used up|expired|r[au]n out|is (?:zero|0|negative))
    (?:more|add|purchase|buy|any|enough|all available) (?:\w+ )?(?:credits|funds)\b; can only afford
    payment (?:required|method|is required|failed); \brecharge\b; \btop[ -]?up\b; arrear; overdue
    billing (?:hard|limit|details|issue|error|cycle|not active|is not|to be enabled); past due
    (?:spend(?:ing)?|credit|budget|cost) (?:limit|cap); insufficient quota; unpaid; positive balance
    (?:subscription|plan|trial)\b~(?:expired|ended|inactive); exceeded~budget
    余额; 餘額; 欠费; 充值; 额度; 額度; 配额; 套餐~(?:到期|过期); 残高; クレジット; 잔액; 크레딧
    \bsaldo\b; \bsolde\b; guthaben; cr[eé]dit(?:o|os|s|i)? insuf; баланс; недостаточно средств
""")
_ALLOWANCE = _any(r"""
    (?<!not your )usage (?:limit|cap); out of (?:\w+ )?(?:usage|quota|messages); usage~exceeded
    (?:hit|reached|exceeded|exhausted) (?:your|its)~(?:(?<!rate )limit|quota|capacity|allo[wc])
    (?:hour|hourly|daily|weekly|monthly|session|plan|free|key|message)(?: \w+)? limit\b
    per[ -]day; \b[tr]pd\b; free tier~(?:exhaust|limit); used up; extra usage
    使用上限; 限额; 用量; 利用上限; 使用制限; 利用制限; 사용량; 한도; 할당량; квот; лимит
    l[ií]mite (?:de |di |d')(?:uso|mensa|utili); nutzungslimit; kontingent; \bc[ou]o?ta\b
""")
_RATE = _any(r"""
    rate[ -]?limit; too many (?:\w+ )?(?:requests|tokens, please wait); throttl; slow down
    (?:requests?|tokens?|queries|calls)[ -](?:per[ -]|/ ?)(?:min|sec); \b[tr]pm\b; \bqps\b
    concurren~(?:limit|exceed); (?:high|max\w*) concurren; request rate; too (?:frequent|quickly)
    频率; 频繁; 限流; 速率; 并发; 请求数限制; 请求过多; レート制限; リクエストが多; 요청이 너무
    demasiadas (?:solicitudes|peticiones); muitas (?:solicita|requisi); trop de requ; troppe rich
    zu viele anfragen; слишком много запросов; l[ií]mite de (?:taxa|tasa|velocidad|requisi|d[ée]bit)
""")
_QUOTA = _any(r"""
    \bquotas?\b(?! project); resource~exhausted; \blimits? (?:reached|exhausted); \bbilling\b
    \bsubscription\b; upgrade (?:your|to a paid); (?:atingi|alcanza|atteint|raggiunt)~l[ií]mite
""")
_TOO_LONG = _any(r"""
    context[ -](?:length|window|size|limit); (?:prompt|input|message|request)~too (?:long|large)
    (?:model|input|output) token (?:limit|count); max(?:imum)? (?:\w+ )?tokens; maximum prompt
    上下文; 超长; 长度
""")
_SECRET = r"(?:api[ -]?key|\bkey\b|(?<!unexpected )\btoken\b|credentials?|\bjwt\b|\bsession\b)"
_LOGIN = _any(rf"""
    (?:invalid|incorrect|wrong|bad|missing|expired|revoked|no|valid)[ -](?:[\w-]+[ -])?api[ -]?key
    (?:invalid|incorrect|bad|missing|expired|revoked|no) (?:\w+ )?(?:token|credentials?|grant)\b
    {_SECRET}(?: [^ \n]+){{0,5}} (?:invalid(?! request| arg)|expired|revoked|not valid|leaked)
    {_SECRET}~(?:incorrect|invalidated|suspended|deactivated); failed to (?:log|sign) ?in
    (?:api[ -]?key|credentials?\b|(?:access|auth) token)~(?:missing|not (?:set|found|provided|conf))
    api[ -]?key~(?:required|must be set|disabled|blocked); (?:provide|set)~api[ -]?key
    (?:missing|not set)~api[ -]?key; (?:load|locate|resolve|find)~credentials
    \bauthenticat\w+ (?:error|fail|required|exception); (?:failed|unable) to authenticate
    \bunauthenticated; \bunauthori[sz]ed; not (?:authenticated|logged in|signed in); re-?authenticat
    (?:log|sign)(?:ging|ing)?[ -]?in (?:again|required|fail|expired); please (?:log|sign) ?in
    run \W?(?:\w+ |/)login; refresh~\btoken; token refresh; invalid auth; \bauth (?:error|fail)
    (?:account|organi[sz]ation|workspace)~(?:disabled|deactivated|suspended|banned)
    (?:令牌|密钥|密鑰|秘钥|api ?key|token)~(?:无效|無效|过期|错误|不正确); 无效的?~(?:令牌|密钥|key)
    认证失败; 鉴权; 身份验证; 未授权; 未登录; 重新登录; 未提供令牌; 認証; キーが無効; 인증
    (?:clave|chave|cl[eé]|chiave|schlüssel)\b~(?:inv[aá]lid|no v[aá]lid|non valid|ungültig)
    ungültiger~(?:schlüssel|key); autenti[cf]; authentifi; n[aã]?o autorizado; non autoris
    авториз; аутентиф; (?:неверный|недействительный)~(?:ключ|токен)
""")
_BUSY = _any(r"""
    overload; high (?:load|demand|traffic); (?:at|over|no|insufficient) capacity; heavy load
    capacity (?:exceeded|exhausted|constraint); (?:server|service|system|model)s? (?:is |are )?busy
    too busy; (?:temporarily|service|currently) unavailable; no (?:healthy|available) \w+
    繁忙; 负载; 过载; 访问量过大; 過負荷; 混雑; 과부하; sobrecarg; surcharg; überlastet
    sovraccaric; перегруж
""")
_SLOW = _any(r"""
    timed?[ -]?out\b(?![ =:"]*(?:must|is not|should)); \b(?:e|esocket)timedout; deadline~exceed
    took too long; (?:did not|didn't) (?:finish|respond|answer|complete) (?:with)?in
    no response (?:with)?in; 超时; 逾時
    タイムアウト; 시간 초과; zeitüberschreitung; tiempo de espera
    tempo (?:limite|esgot); d[eé]lai~(?:d[eé]pass|expir); тайм-?аут; время ожидания
""")
_BAD_CALL = _any(r"""
    \bmodel\b~(?:not found|not exist|n't exist|not supported|deprecated|decommissioned|retired)
    (?:unknown|invalid|unsupported|no such|not a valid) (?:model|provider); no endpoints found
    \bmodel\b~(?:disabled|no longer|not available for); no (?:\w+ )?models? (?:selected|found|load)
    validation exception; content (?:filter|policy|management|exists risk); usage polic; moderation
    (?:unknown|unexpected|unrecogni[sz]ed|unsupported|invalid) (?:\w+ )?(?:option|argument|flag)
    (?:unknown|unsupported|invalid|missing required) (?:parameter|field|value|variant|schema)
    (?:does not|doesn't) support; no such file; \benoent\b; \beacces\b; \beperm\b; \be2big\b
    cannot find (?:module|package); read-only file system; not permitted; trusted directory
    模型不存在; 参数; 不支持
""")
_DOWN = _any(r"""
    unavailable; (?:not|n't) available (?:right now|at the moment); internal (?:\w+ )?error
    server (?:had an )?error; bad gateway; upstream; unreachable; maintenance; \boutage
    connection~(?:refused|reset|closed|error|fail|lost|aborted|terminated); \bnetwork\b
    (?:unable to|cannot|can't|could not|couldn't|failed to) (?:connect|reach|fetch|resolve host)
    \be(?:conn(?:refused|reset|aborted)|notfound|hostunreach|netunreach)\b; \beai again; getaddrinfo
    fetch failed; socket~(?:hang up|closed); other side closed; name resolution; no such host
    stream\b~(?:disconnected|ended|closed|interrupted|error); premature close; unexpected eof
    error sending request; error occurred while processing; (?:try|retry)~later
    \bterminated\W*$; (?:did not|didn't) (?:provide|return)~(?:messages?|response|content)
    failed to (?:get|receive)~response; broken pipe; \bepipe\b; certificate; \bnet::err; \bdns\b
    connect error; protocol error; server exception; on our (?:end|side); technical (?:issue|diff)
    (?:empty|no) (?:response|choices); provider returned~error; incomplete chunked; disconnected
    \b(?:tls|ssl)\b
    不可用; 无可用; 服务(?:器)?~(?:异常|错误); 内部错误; 网络; 连接; 稍后; 利用できません
    서버 오류; indispon[ií]; no (?:está )?disponible; non disponibile
    nicht (?:verfügbar|erreichbar); недоступ
""")
_REFUSED = _any(r"""
    \bforbidden\b; access (?:is )?denied; not authori[sz]ed; permission (?:denied )?error
    (?:not|n't) have (?:\w+ )?(?:access|permission); (?:location|region|country)~not supported
    \bo?auth\b; \bauthentication\b; \bauthori[sz]ation\b; api[ -]?key; 无权; 权限
""")
_BROKEN = _any(r"""
    invalid request; bad request; not found; permission denied; traceback \(; \bpanicked\b
    (?:type|value|key|range|index|validation|parse) error; segmentation fault; core dumped
    (?:failed to|cannot|could not|unable to) (?:parse|deserialize|load|read|open|spawn|start|exec)
    unexpected (?:token|end of); invalid json; not valid json; \bmust (?:be|have|not|contain)\b
    is required; not (?:supported|allowed|installed|recognized); \bunsupported; \binvalid\b
    malformed; \btool (?:use|call|result); \bsandbox; \bbwrap; \busage:; not a git repo; requires
    \b(?:cannot|can't|may not|should) be; n't supported; has no attribute; is not (?:a |defined)
    cannot read propert; \bmissing\b; \bexpected\b; \bexceeds\b; too (?:large|long|many); \bblocked
    not (?:configured|specified|set|implemented); \bpermissions\b; deprecated; n(?:ot|'t) exist
""")

# The first match wins. The patterns stay text, so that importing this compiles nothing.
_RULES = (
    (_THIS_MACHINE, TOOLING),
    (_MONEY, USAGE),
    (_ALLOWANCE, USAGE),
    (_LOGIN, AUTH),
    (_BUSY, UNAVAILABLE),
    (_RATE, USAGE),
    (_TOO_LONG, TOOLING),
    (_status("401"), AUTH),
    (f"{_QUOTA}|{_status('402|429')}", USAGE),
    (_BAD_CALL, TOOLING),
    (_status("502|503"), UNAVAILABLE),
    (_SLOW, TIMEOUT),
    (_status("403"), AUTH),
    (_status("408|504|524"), TIMEOUT),
    (_status("400|404|405|413|415|422"), TOOLING),
    (f"{_DOWN}|{_status('5[0-3][0-9]')}", UNAVAILABLE),
    (_REFUSED, AUTH),
    (_BROKEN, TOOLING),
)


def readable(message: str) -> str:
    """A bounded part of the message, with the escapes of nested JSON undone."""
    if len(message) > _HEAD + _TAIL:
        message = f"{message[:_HEAD]}\n{message[-_TAIL:]}"
    text = re.sub(r"\\{1,8}u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), message)
    text = re.sub(r"\\{1,8}n", "\n", re.sub(r"\x1b\[[0-9;]*m", "", text))
    return unicodedata.normalize("NFKC", text).replace("\\", "").replace("’", "'")


def _words(message: str) -> str:
    # An address, a path or a stack frame may hold any word, and says nothing of the cause.
    text = re.sub(r"(?m)^[ \t]+(?:at |File \").*$", "", readable(message))
    text = re.sub(r"https?://[^\s\"')]+|(?<![\w.-])[\w.-]*(?:/[\w.@-]+){2,}", " ", text)
    text = re.sub(r"(?<![\w/.-])[\w/.-]+\.(?:py|m?js|tsx?|rs|go|sh|md)\b(?::\d+)*", " ", text)
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", text)
    return re.sub(r"[_ \t]+", " ", text).lower().strip()


def classify(message: str) -> str:
    words = _words(message)
    return next((kind for pattern, kind in _RULES if re.search(pattern, words)), UNKNOWN)


def is_rate_limit(message: str) -> bool:
    """Whether a usage failure is the kind that passes in a minute, with nothing to pay."""
    words = _words(message)
    if re.search(f"{_MONEY}|{_ALLOWANCE}", words):
        return bool(re.search(r"per[ -]min|\b[tr]pm\b", words)) and "per day" not in words
    return bool(re.search(f"{_RATE}|resource.{{1,10}}exhausted|{_status('429')}", words))
