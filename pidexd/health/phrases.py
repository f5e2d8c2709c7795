"""The phrases by which failures are known, as patterns over lower-case words.

They stay text, so that importing this compiles nothing.
"""

import re


def _any(phrases: str) -> str:
    """Phrases part at a semicolon or a line's end; `~` spans a few words of one sentence."""
    parts = (part.strip() for part in re.split(r"[;\n]", phrases))
    return "|".join(filter(None, parts)).replace("~", r"(?:[^.\n]|\.(?=\w)){0,50}?")


def status(codes: str) -> str:
    """An HTTP status, as opposed to a line number, a port or a count."""
    word = r"\b(?:status|(?<!exit )code|http(?:/[\d.]+)?|error|exception|failed|returned|got|with)"
    word += "|码|错误|报错"
    alone = r"(?![a-z\d-]|[.,:]\d| (?:ms|bytes|files|lines|tests|tokens|errors))"
    lead = rf"(?:(?:^|\n|{word})\W{{0,6}}|[(\[]|: |\":\"|<title>)"
    named = r"(?:status|error|response|bad |unauthori|forbidden|not found|too many|internal)"
    return rf"{lead}(?:{codes}){alone}|\b(?:{codes})\W{{1,3}}{named}"


def unless(exception: str, pattern: str) -> str:
    return rf"\A(?![\s\S]*(?:{exception}))[\s\S]*?(?:{pattern})"


_SPENT = r"(?:exceed|exhaust|reached|\bhit\b|deplet|used (?:up|all)|r[au]n out|consumed)"
_BUDGET = r"(?<!retry )(?<!thinking )(?<!iteration )budget(?! tokens)"
_CALLS = r"\b(?:requests|calls|messages|queries|prompts)\b"
_SECRET = r"(?:api[ -]?key|\b(?:key|(?<!unexpected )token|jwt|session|cookies?)\b|credentials?)"
_KEY = r"(?:api[ -]?key|\bcredentials?\b|(?:access|auth|bearer|refresh) token)"
_HOLDER = (
    r"\b(?:account|organi[sz]ation|workspace|project|team|user|consumer|ip(?: address)?)s?\b"
    r"(?! (?:dir|folder|file|config|path))"
)
_SHUT = (
    r"\b(?:disabled|deactivated|suspended|banned|restricted|blocked|locked|frozen|flagged"
    r"|(?<=been )(?:disable|suspend|ban)\b)"
)
_BARRED = rf"(?:{_SHUT}|deleted|on hold|not (?:activ|verified|allowed|whitelist)|must be verified)"
_PLACE = r"\b(?:location|region|country|territory)\b"
_BAD = r"\b(?:invalid|incorrect|wrong|bad|missing|expired|revoked|malformed)"
_SPAN = r"\d[\d.]* ?(?:m?s\b|m\b|sec|milli|min)"

ASIDE = _any(r"""
    \b(?:it|this|which) (?:may|might|could|can|usually|often) (?:be|mean|indicate|happen)[^.\n"]*
    \b(?:possible|common) (?:causes?|reasons?)[^.\n"]*; \bif (?:you think|\w+ \w+ persists)[^.\n"]*
    \bor you (?:may|might|do)[^.\n"]*; (?:常见|可能的?)原因[^。\n"]*
    (?:(?<!server )internal error|api connection error|upstream request failed):
""")
THIS_MACHINE = _any(r"""
    disk quota; no space left; out of memory; \benospc\b; \benomem\b; too many open files
    (?:more|not enough|insufficient) (?:\w+ )?memory; (?:failed|unable) to allocate; 内存不足
    (?:recursion|memory|heap|file size|cpu time) limit; command not found; \bspawn ~\benoent
    \b(?:os error|errno|win error) (?:5|13)\b
    (?:permissions?|access) (?:to|for|denied)\b~\b(?:install|directory|folder|file|path|bash)\b
""")
CRASH = _any(r"""
    \b(?:syntax|name|import|module not found|reference|attribute|assertion) error\b; null pointer
    is not (?:a function|a constructor|iterable|callable|subscriptable); cannot read propert
    \bunbound local; before (?:assignment|initiali); call stack size; exec format; flag provided but
""")
# The program's own connection failed, even if that happened while it was logging in.
NO_CONNECTION = _any(r"""
    \bdial tcp\b(?!~time ?out); \bgetaddrinfo\b; name resolution; no such host
    \be(?:conn(?:refused|reset)|notfound|hostunreach|netunreach|ai again)\b
""")
MONEY = _any(rf"""
    \b(?:insufficient|not enough|no|out of|negative|low) (?:\w+ ){{,2}}(?:balance|credits?|funds)\b
    \b(?:balance|credits?|funds|{_BUDGET}|wallet)\b~(?:insufficient|not enough|{_SPENT})
    \b(?:balance|credits?)\b~(?:expired|too low|is (?:zero|0|negative|empty)); can only afford
    {_SPENT}~\b(?:credits|{_BUDGET})\b; \b(?:zero|0|empty|positive|a) (?:balance|wallet|credits)
    (?:more|add|purchase|buy|any|enough|all available) (?:\w+ )?(?:credits|funds)\b; \bdeposit\b
    payment (?:method|failed); \brecharge\b; \btop[ -]?up\b; arrear; overdue; past due; unpaid
    \b(?:credits?|funds|payment|billing)\b (?:\w+ )?(?:required|needed); \bin debt; good standing
    billing (?:hard|limit|details|issue|error|cycle|not active|is not|to be enabled)
    (?:spend(?:ing)?|credit|budget|cost)[ -](?:limit|cap); insufficient (?:\w+ )?quota
    (?:subscription|plan|trial|promotion|free period|resource pack\w*)\b~\b(?:expired|ended|lapsed)
    (?:subscription|plan)\b~\binactive; requires? (?:an? )?(?:\w+ )?(?:subscription|paid)
    outstanding~(?:bal|inv); (?:insufficient|not enough) (?:\w+ )?(?:points|tokens|coins|money)
    (?:add|enable|set ?up|activate|valid) (?:an? |your )?(?:billing|payment|credit card)
    \bprepa(?:id|y); \bsaldo\b; \bsolde\b; guthaben; cr[eé]dit(?:o|os|s|i)? insuf; yetersiz bakiye
    баланс; недостаточно средств; số dư; brak środków; 残高; クレジット; 잔액; 크레딧
    余额; 餘額; 欠费; 充值; 额度; 額度; 配额; 资源包; 套餐; 购买; 付费
    订阅~(?:到期|过期); (?:积分|点数)~不足
""")
ALLOWANCE = _any(rf"""
    (?<!not your )usage (?:limit|cap); out of (?:\w+ ){{,3}}(?:usage|quota|messages)
    (?:hit|reached|exceeded|exhausted) (?:your|its)~(?:(?<!rate )limit|quota|capacity|allo[wc])
    \b(?:hour|hourly|daily|weekly|monthly|session|plan|free|key|message)(?: \w+)? limit\b
    \b(?:daily|weekly|monthly) (?:\w+ )?(?:request|token|usage|quota|cap|allowance); \b[tr]pd\b
    (?:per[ -]|{_CALLS} ?(?:/|a|each|this) ?)(?:day|week|month); used (?:up|all \D); extra usage
    free (?:tier|usage)~(?:exhaust|limit|exceed); free (?:\w+ ){{,2}}(?:exceeded|exhausted)
    too many (?:\w+ )?trials?\b; (?:agotad|esgot|épuis|esaurit)\w*~l[ií]mite(?! de temp)
    (?:r[au]n|are|you're) out of~\b(?:tokens|requests|responses); for more~\busage
    \bno (?:remaining|more) (?:tokens|req); \blimits? (?:will )?(?:resets?|refresh); usage~exceeded
    l[ií]mite (?:de |di |d')(?:uso|mensa|utili); nutzungslimit; kontingent; \bc[ou]o?ta\b; квот
    лимит; 使用上限; 限额; 用量; 利用上限; 使用制限; 利用制限; 사용량; 한도; 할당량; 用尽; 耗尽
    (?:次数|今日|每日|本月|每周)~(?:上限|用完|超|限制); 超~次数
""")
RATE = _any(r"""
    (?:rate|speed)[ -]?limit; too many (?:\w+ )?(?:requests|tokens, please); throttl; slow down
    (?:requests?|tokens?|queries|calls)(?:[ -]per[ -]| ?/ ?| (?:in|every) \w+ )(?:min|sec|hour)
    concurren~(?:limit|exceed); (?:high|max\w*) concurren; request rate; \b[tr]pm\b; \bqps\b
    too (?:frequent|quickly|fast(?! to)); cooling down; \bcool ?down\b; wait~before~another
    limit ~(?:per|each|every) (?:min|sec|hour); l[ií]mit~\b(?:ta[xs]a|velocid|d[ée]bit)
    demasiadas (?:solicitudes|peticiones); muitas (?:solicita|requisi); trop de requ; troppe rich
    zu viele anfragen; ratenbe; слишком много запросов; レート制限; リクエストが多; 요청이 너무
    频率; 频繁; 限流; 速率; 并发; 请求数限制; 请求(?:过多|[太过]快)
""")
QUOTA = _any(r"""
    \bquotas?\b(?! project); resource~exhausted; \bbilling\b; \bsubscription\b; \bsubscribe to
    \bpricing\b; \bpurchase\b
    \b(?:plan|tier|seat)\b~(?:not|n't) (?:includ|cover); \bonly~\b(?:paid|paying|subscribers)\b
    \bfree (?:plan|user|account)s? can; premium requests
""")
SOME_LIMIT = _any(rf"""
    {_SPENT}~(?<!retry )(?<!size )(?<!time )\b(?:limit|allowance|number of {_CALLS})\b
    (?<!retry )(?<!size )(?<!time )(?:\blimits?|allowance|{_CALLS}) (?:\w+ ){{,2}}{_SPENT}
    (?:atingi|alcanza|atteint|raggiunt)~l[ií]mite; limit erreicht; 达到~(?:上限|限制); 上限に達
""")
LOGIN = _any(rf"""
    (?:{_BAD}|\bno|\bvalid)[ -](?:[\w-]+[ -])?(?:api|subscription|access|secret)[ -]?key
    {_BAD} (?:\w+ )?(?:token|credentials?|grant|auth\w*)\b(?! (?:limit|count|in json))
    \bno (?:\w+ ){{,2}}credentials; \bno (?:access |auth |bearer |oauth )?token (?:found|provided)
    {_SECRET}(?: [^ \n]+){{,5}} (?:invalid(?! request| arg)|expired|revoked|not valid|leaked)
    {_SECRET}~(?:incorrect|invalidated|suspended|deactivated); (?:wrong|incorrect) key\b
    {_KEY}~(?:missing|not (?:set|found|provided|conf|defined)|required|must be set|malformed)
    api[ -]?key~(?:disabled|blocked|empty|undefined); (?:load|locate|resolve|find|retrieve)\b~creden
    (?:provided?|\bset|requires?|missing)\b~api[ -]?key; header value~bearer; \bauth unavail
    \bkey\b (?:\w+ ){{,3}}(?:deleted|disabled|inactive|verified|allowed to); unrecognized client
    \bauthenticat\w+ (?:error|fail|required|exception); \bunauthenticated; \bunauthori[sz]ed
    (?:must|need to|failed to|unable to|please) (?:be )?(?:(?:log|sign)\w* ?in|authenticat)
    not (?:authenticated|logged in|signed in); re-?authenticat; (?:logged|signed) out
    \b(?:log|sign)(?:ging|ing)?[ -]?in (?:again|required|fail|expired|to continue|first)
    run \W?(?:\w+ |/)login; refresh~\btoken\b; token (?:refresh|exchange|data); only authori[sz]ed
    \b(?:auth|authori[sz]ation) (?:error|fail)(?!\W+5\d\d| code); (?:missing|insufficient)~scopes
    \bno auth\w* (?:\w+ )?(?:available|found|configured|provided); \buser not found
    {_BAD} signature(?!~think); signature~(?:not match|expired); valid licen[sc]e; must be a member
    {_HOLDER}(?: [^ \n]+){{,4}} {_BARRED}; access (?:was|has been) (?:terminated|revoked|suspended)
    (?:{_SHUT}|not (?:enabled|allowed))(?: (?:for|on|in)(?: \w+)?)? {_HOLDER}; verify your account
    {_PLACE}~not supported; (?:unsupported|(?:available|supported) in your) {_PLACE}
    (?:not|in|un) ?(?:eligible|licensed|entitled)\b; autenti[cf]; authentifi; n[aã]?o autorizado
    (?:clave|chave|cl[eé]|chiave|schlüssel)\b~(?:inv[aá]lid|no v[aá]lid|non valid|ungültig)
    (?:ungültiger|geçersiz|nieprawidłowy|ongeldige)~(?:schlüssel|key|anahtar|klucz|sleutel)
    non autoris; yetkisiz; xác thực; авториз; аутентиф; (?:неверный|недействительный)~(?:ключ|токен)
    (?:令牌|密钥|密鑰|秘钥|api ?key|token|登录)~(?:无效|無效|过期|错误|不正确|不可用|禁用|失效)
    无效的?~(?:令牌|密钥|key); 认证; 鉴权; 身份验证; 未授权; 未提供令牌; 封禁; 封号; 实名
    (?:未|重新|请先?)登[录陆]; 認証; キーが無効; 인증
""")
BUSY = _any(r"""
    overload; (?:high|heavy|peak|due to) (?:\w+ ){,2}(?:load|demand|traffic)\b; saturated; degraded
    \b(?:at|over|no|insufficient) (?:\w+ )?capacity; capacity (?:exceeded|exhausted|constraint)
    (?:server|service|system|model|engine|we'?)\w* (?:\w+ ){,2}busy; too busy; queue (?:is )?full
    (?:temporarily|service|currently) unavailable; no (?:healthy|available) \w+; circuit breaker
    sobrecarg; surcharg; überlastet; sovraccaric; перегруж
    繁忙; 负载; 过载; 访问量过大; 過負荷; 混雑; 과부하
""")
# These state a provider's refusal. The others may only name its topic, as a review does too.
REFUSAL = "|".join(
    [MONEY, ALLOWANCE, SOME_LIMIT, LOGIN, BUSY, NO_CONNECTION, rf"(?:{QUOTA}).{{,20}}{_SPENT}"]
)
TOO_LONG = _any(r"""
    context[ -](?:length|window|size|limit); (?:prompt|input|message|request)~too (?:long|large)
    (?:model|input|output|prompt|max\w*) token (?:limit|count|max); maximum prompt; 上下文; 长度
    (?:tokens?|characters?|length|size)\b~\bexceeds?\b; exceeds?\b~(?:tokens|characters|length|size)
    (?:number of|too many|max\w*) (?:\w+ )?(?:tools|images|functions|files|turns|steps|iterations)\b
    \b(?:length|output|turn|step|iteration|tool call|depth|nesting) limit; limit~\d ?> ?\d
""")
# What may stand between "model" and what is said of it: a name, and a few linking words.
_MODEL = (
    r"\b(?:models?(?! provider)|deployment|engine)\b(?: (?:id|name))?:?(?: [^ \n]*[^ \n:]){,2}?"
    r"(?: (?:you|that|requested|specified|selected|asked|for|is|are|was|has|have|been|does|could"
    r"|can|may|now|currently|permanently))*"
)
_GONE = (
    r"(?:deprecated|decommissioned|retired|discontinued|removed|withdrawn|disabled|delisted|gone"
    r"|unknown|unsupported|unrecogni[sz]ed|unavailable|invalid|shut ?down"
    r"|phased out|taken (?:off|down))"
)
_ON_OFFER = (
    r"(?:exists?|found|supported|available|offered|served|hosted|recogni[sz]ed|known|listed|valid"
    r"|accessible|deployed|enabled|active|in (?:the|our) (?:catalog|list))"
)
NO_SUCH_MODEL = _any(rf"""
    {_MODEL} ?(?:{_GONE}|(?:not|n't|no longer) (?:be |an? |yet |currently )?{_ON_OFFER})\b
    (?:{_GONE}|no such|not an? (?:valid|supported|known)) model\b(?! (?:out|resp|par|conf))
    (?:not|n't|no longer|to) (?:find|serve|offer|host|support|recogni[sz]e) (?:\w+ ){{,2}}model\b
    no endpoints found; \bend[ -]of[ -]life; \bsunset; \bno model (?:named|called|with|match)
    (?:supported|available) (?:\w+ )?model(?:s| names) (?:are|incl); non-?existent model
    \bno (?:\w+ )?(?:providers?|deployments?|routes?)\b~\bmodel\b; モデルが(?:見つか|存在し)
    模型~(?:不存在|下线|停用|未找到); (?:不支持|未知|无效|找不到)[的该此]?模型
""")
NO_SUCH_ADDRESS = _any(r"""
    (?:page|route) not found; cannot (?:post|get); (?:invalid|unknown) (?:request )?(?:url|path)
    \b(?:item|file|tool|conversation|thread|session|response)\b~not found
""")
_FIRST = r"\bfirst[ -](?:\w+ )?(?:byte|token|chunk|event)"
NO_FIRST_BYTE = _any(rf"""
    (?:\bno|not|n't|never|without|before|wait\w*)\b~{_FIRST}; \bttf[bt]\b; time[ -]to[ -]first
    {_FIRST}\b~(?:time|deadline|never|not |exceed); \bheaders? time ?out
    \bno (?:\w+ ){{,2}}(?:bytes?|data|headers|chunks?|events?|output)\b~\b(?:within|in time)
    (?:not|n't|never) (?:start|beg[aiu]n)\w* (?:to )?(?:stream|respond|answer|send)
""")
ASKS_FOR_UPGRADE = _any(r"""
    \bupgrad\w+\b~\b(?:plan|tier|pro|plus|premium|paid|account|subscription|limits?)\b
""")
BAD_CALL = _any(r"""
    (?:unknown|invalid|unsupported|no such|not a valid) provider
    no (?:\w+ )?models? (?:selected|found|load); (?:does not|doesn't) support; trusted directory
    validation exception; content (?:filter|policy|management|exists risk); usage polic; moderation
    (?:unknown|unexpected|unrecogni[sz]ed|unsupported|invalid) (?:\w+ )?(?:option|argument|flag)
    (?:unknown|unsupported|invalid|missing required) (?:parameter|field|value|variant|schema)
    no such file; \benoent\b; \beacces\b; \beperm\b; \be2big\b; 参数; 超长; 不支持; 敏感
    cannot find (?:module|package); read-only file system; operation not permitted
    (?:version|client|cli)\b~(?:no longer supported|outdated|too old)
    (?:update|upgrade)~\bversion\b; (?:thinking|thought|reasoning)[ .`](?:block|signature|content)
    (?:inappropriate|sensitive|unsafe|prohibited|harmful) (?:\w+ )?(?:content|messages?|words?|info)
    (?:prompt|response|content|message|output)\b~\b(?:filtered|flagged|blocked)\b; \brephras
""")
SLOW = _any(rf"""
    timed?[ -]?out\b(?![ =:"]*(?:must|is not|should)); \b(?:e|esocket)timedout; deadline~ex[cp]
    (?:took|taking) (?:too long|longer); time limit; (?:not|n't|\bno) ~\bin (?:a )?time
    (?:\bno|not|n't|nothing|without|still|stale|idle|silen|stuck|hung)~\b(?:within|for) {_SPAN}
    \b(?:not?|still|killed|aborted|stopped)\b(?:(?!retry|again)[^.\n]){{,50}} after {_SPAN}
    (?:exceed|waited)~{_SPAN}; exceed~(?:duration|deadline|\btime\b); inactivity; watchdog
    (?:not|n't) (?:finish|respond|answer|complete) (?:with)?in; unresponsive; stopped responding
    \bstall(?:ed|s)?\b; (?:gave|giving) up waiting; request expired; tiempo de espera; тайм-?аут
    tempo (?:limite|esgot); d[eé]lai~(?:d[eé]pass|expir); время ожидания; zeitüberschreitung
    (?:süre|zaman) aşımı; 超时; 逾時; 时间过长; タイムアウト; 시간 초과
""")
DENIED = _any(r"""
    access~denied; not authori[sz]ed; permission denied (?:error|exception|on resource)
    (?:(?:not|n't) have|\bno|\blacks?|insufficient) (?:\w+ ){,2}(?:access|permissions?|rights)\b
    (?:principal|caller|identity)\b~\black; illegal access; api has not been used in project
    (?:suspicious|unusual|abusive) activity; terms of (?:service|use); \bgated (?:repo|model)
    \bip\b~(?:allow|white|black|block) ?list; 无权; 权限; 権限; 권한
""")
REJECTED = _any(r"""
    (?:invalid|malformed|improper\w*) (?:\w+ )?(?:request|param|input|prompt|tool); bad request
    \b(?:key|value|index|init|unicode \w+) error\b; has no attribute; missing \d+ required
    \bmust (?:be|have|not|contain|start|provide|include)\b; field required; \bnot provided
    \b(?:is|are)(?: not|n't) (?:permitted|allowed|supported|defined)\b
""")
DOWN = _any(r"""
    unavailable; (?:un|not )reachable; maintenance; \boutage; is down; offline; cloudflare
    (?:not|n't|unable)~\b(?:right now|at the moment|at this time); currently not available
    internal (?:\w+ )?error; server (?:had an )?error; server exception; bad gateway; upstream
    (?:provider|server)-side; provider returned; on our (?:end|side|servers); gateway~fail
    connection~(?:refused|reset|closed|error|fail|lost|abort|terminated|broken|drop|interrupt)
    (?:unable to|can ?not|can't|could not|couldn't|failed to) (?:connect|reach|fetch|communic)
    (?:trouble|problem|issues?|error) (?:connecting|reaching|responding|communicating); \bnetwork\b
    \be(?:conn(?:refused|reset|aborted)|notfound|hostunreach|netunreach|pipe|proto|ai again)\b
    getaddrinfo; name resolution; (?:no such|resolve) host; host not found; no route to; \bdns\b
    (?:name or service|servname)~not known; certificate; \b(?:tls|ssl)\b; handshake; \bnet::err
    (?:fetch|load) failed; (?:socket|side|end|peer|body) closed; \bhang ?up; broken pipe; goaway
    (?:stream|response)\b~(?:ended|closed|interrupted|cut off|not complete); stream\b~error
    reconnecting; premature; \beof\b(?! while); incomplete (?:chunk|read); decoding response body
    (?:connect|protocol|transport|proxy|httpx.\w+|hyper|reqwest)[ :]+error; (?:dis|not )connected
    error sending request; max retries exceeded with; request to +failed; \bterminated(?:"|\W*$)
    you can retry your req; no connection; finish reason\W+error; (?:try|retry)~later; \bund err
    (?:not|n't) (?:provide|return)~(?:messages?|response|content); (?:get|receive) ~response from
    (?:empty|\bno|invalid|malformed|unparsable) (?:\w+ )?(?:response|reply|choices)\b(?! format)
    returned (?:no|an empty|empty)\b; unexpected token \W*<; <!doctype; <html; just a moment
    (?:no longer|not) running; running\?; \brunner\b; technical (?:issue|diff); not ready
    no (?:\w+ ){1,2}available for; no (?:\w+ )?(?:instances|providers|backends)~available
    \bmodel\b~(?:loading|unloaded|warming|starting up|crashed); (?:is|are|'re) experiencing
    indispon[ií]; no (?:está )?disponible; non disponibile; nicht (?:verfügbar|erreichbar); недоступ
    conexi[oó]n; conexão; connexion; verbindung; соединени; servidor; serveur; сервер
    不可用; 无可用; 无法访问; (?:服务(?!商)|系统|内部)~(?:异常|错误|出错); 网络; 连接; 稍[后候]
    url or port; 上游; 利用できません; 接続; サーバー; 연결; 서버
""")
ABOUT_LOGIN = _any(r"""
    \bforbidden\b; \bpermission error; \bo?auth\b; \bauthenticat; \bauthori[sz]ation\b; api[ -]?key
    \blogin\b; \bsign(?:ing)?[ -]in\b; \baccess tokens?\b; (?<!cached )\bcredentials?\b
    \bpolicy enable; request not allowed; certification fail
""")
BROKEN = _any(r"""
    not found; permission denied; traceback; \bpanicked\b; segmentation fault; core dumped
    (?:type|range|validation|parse|decode|encode|runtime|lookup|zod|json|os|io|cuda) error
    (?:failed to|could not|unable to) (?:parse|deserialize|load|read|open|spawn|start|exec|find)
    \b(?:cannot|can't|must|may not|should)\b; \bexpect(?:ed|ing)\b; not valid; malformed; \billegal
    \b(?:unknown|unexpected) (?!(?:\w+ )?(?:error|exception|fail|response|issue|problem|reason))\w
    \brequire[ds]\b; (?:not|n't) (?:supported|allowed|installed|recognized|permitted|exist)
    \bunsupported; \binvalid\b; \btool (?:use|call|result); \bsandbox; \bbwrap; \busage:; \bmissing
    is not (?:an? |defined); \bexceeds\b; too (?:large|long|many); \bblocked; error (?:load|pars)
    not (?:configured|specified|set|implemented|a git repo); \bno ~(?:specified|configured|found)
    \bpermissions\b; deprecated; \bmax tokens; \w undefined\b; \bschema\b; \bparam(?:eter)?s?\b
    out of range; \bcorrupt; \bsig(?:segv|abrt|kill); \bkilled\b; \bmcp\b; mandatory; stack ?trace
""")
