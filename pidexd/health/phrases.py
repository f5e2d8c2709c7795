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
    alone = r"(?![\w-]|[.,:]\d| (?:ms|bytes|files|lines|tests|tokens|errors))"
    lead = rf"(?:(?:^|\n|{word})\W{{0,6}}|[(\[]|: )"
    named = r"(?:status|error|response|bad |unauthori|forbidden|not found|too many|internal)"
    return rf"{lead}(?:{codes}){alone}|\b(?:{codes})\W{{1,3}}{named}"


def unless(exception: str, pattern: str) -> str:
    return rf"\A(?![\s\S]*(?:{exception}))[\s\S]*?(?:{pattern})"


_SPENT = r"(?:exceed|exhaust|reached|\bhit\b|deplet|used up|r[au]n out|consumed)"
_SECRET = r"(?:api[ -]?key|\bkey\b|(?<!unexpected )\btoken\b|credentials?|\bjwt\b|\bsession\b)"
_HOLDER = r"\b(?:account|organi[sz]ation|workspace|project|team|user|consumer|ip(?: address)?)s?\b"
_BARRED = (
    r"\b(?:disabled|deactivated|suspended|banned|restricted|blocked|locked|frozen|flagged|deleted"
    r"|on hold|not (?:active|activated|verified|eligible|allowed|whitelisted)|be verified)"
)
_SERVICE = r"\b(?:provider|server|service|backend|gateway|endpoint|stream|web ?socket|sse)\b"
_TROUBLE = r"(?:error(?!.*abort)|(?<!request )fail|issue|problem|trouble|closed|crash|not respond)"
_BAD = r"\b(?:invalid|incorrect|wrong|bad|missing|expired|revoked|malformed)"

THIS_MACHINE = _any(r"""
    disk quota; no space left; out of memory; \benospc\b; \benomem\b; too many open files
    (?:recursion|memory|heap|file size|cpu time) limit; command not found; \bspawn ~\benoent
""")
CRASH = _any(r"""
    \b(?:syntax|name|import|module not found|reference|attribute|assertion) error\b
    is not (?:a function|a constructor|iterable|callable|subscriptable); cannot read propert
    \bunbound local; before (?:assignment|initiali); call stack size; exec format; flag provided but
""")
MONEY = _any(rf"""
    \b(?:insufficient|not enough|no|out of|negative|low) (?:\w+ ){{,2}}(?:balance|credits?|funds)\b
    \b(?:balance|credits?|funds|budget|wallet)\b~(?:insufficient|too low|not enough|{_SPENT})
    \b(?:balance|credits?)\b~(?:expired|is (?:zero|0|negative)); {_SPENT}~\b(?:credits|budget)\b
    (?:more|add|purchase|buy|any|enough|all available) (?:\w+ )?(?:credits|funds)\b; can only afford
    payment (?:required|method|is required|failed); \brecharge\b; \btop[ -]?up\b; arrear; overdue
    billing (?:hard|limit|details|issue|error|cycle|not active|is not|to be enabled); past due
    (?:spend(?:ing)?|credit|budget|cost)[ -](?:limit|cap); insufficient (?:\w+ )?quota; unpaid
    (?:subscription|plan|trial)\b~\b(?:expired|ended|inactive|lapsed); good standing; a balance
    positive balance; requires? (?:an? )?(?:\w+ )?(?:subscription|paid)
    余额; 餘額; 欠费; 充值; 额度; 額度; 配额; 套餐~(?:到期|过期); 残高; クレジット; 잔액; 크레딧
    \bsaldo\b; \bsolde\b; guthaben
    cr[eé]dit(?:o|os|s|i)? insuf; баланс; недостаточно средств
    \b(?:credits?|funds|payment|billing)\b (?:\w+ )?(?:required|needed); \bin debt
    outstanding~(?:bal|inv); (?:insufficient|not enough) (?:\w+ )?(?:points|tokens|coins|money)
    (?:zero|empty) (?:balance|wallet)
    (?:add|enable|set ?up|activate) (?:an? |your )?(?:billing|payment|credit card)
    valid credit card; (?:promotion|free period|resource pack\w*)\b~\b(?:ended|expired|over)\b
    \bprepa(?:id|y)
    积分~不足; 点数~不足; 资源包; 订阅~(?:到期|过期)
    yetersiz bakiye
    số dư; brak środków
""")
ALLOWANCE = _any(r"""
    (?<!not your )usage (?:limit|cap); out of (?:\w+ )?(?:usage|quota|messages); usage~exceeded
    (?:hit|reached|exceeded|exhausted) (?:your|its)~(?:(?<!rate )limit|quota|capacity|allo[wc])
    \b(?:hour|hourly|daily|weekly|monthly|session|plan|free|key|message)(?: \w+)? limit\b
    per[ -]day; \b[tr]pd\b; free (?:tier|usage)~(?:exhaust|limit|exceed); used up; extra usage
    使用上限; 限额; 用量; 次数~(?:上限|用完|超); 利用上限; 使用制限; 利用制限; 사용량; 한도; 할당량
    l[ií]mite (?:de |di |d')(?:uso|mensa|utili)
    nutzungslimit; kontingent; \bc[ou]o?ta\b
    квот; лимит
    (?:r[au]n|are|you're) out of~\b(?:tokens|requests|responses)
    \bno (?:remaining|more) (?:tokens|req)
    \b(?:daily|weekly|monthly) (?:\w+ )?(?:request|token|usage|quota|cap|allowance)
    for more~\busage; free (?:\w+ ){0,2}(?:exceeded|exhausted)
    (?:今日|每日|本月|每周)~(?:上限|用完|限制); 用尽; 耗尽
""")
RATE = _any(r"""
    (?:rate|speed)[ -]?limit; too many (?:\w+ )?(?:requests|tokens, please); throttl; slow down
    (?:requests?|tokens?|queries|calls)[ -](?:per[ -]|/ ?)(?:min|sec); \b[tr]pm\b; \bqps\b
    concurren~(?:limit|exceed); (?:high|max\w*) concurren; request rate; too (?:frequent|quickly)
    频率; 频繁; 限流; 速率; 并发; 请求数限制; 请求过多; レート制限; リクエストが多; 요청이 너무
    demasiadas (?:solicitudes|peticiones); muitas (?:solicita|requisi); trop de requ; troppe rich
    zu viele anfragen; ratenbe
    слишком много запросов; l[ií]mit~\b(?:ta[xs]a|velocid|d[ée]bit)
    requests? (?:\w+ )?too fast; cooling down; \bcool ?down\b
    limit ~(?:per|each|every) (?:min|sec|hour)
""")
QUOTA = _any(rf"""
    \bquotas?\b(?! project); resource~exhausted; \bbilling\b; \bsubscription\b; \bsubscribe to
    upgrade (?:your (?:plan|account)|to (?:a paid|pro|plus)); premium requests
    (?:atingi|alcanza|atteint|raggiunt)~l[ií]mite
    limit erreicht
    达到~(?:上限|限制); 上限に達
    {_SPENT}~(?<!retry )(?<!size )(?<!time )\b(?:limit|allowance)\b
    (?<!retry )(?<!size )(?<!time )\b(?:limits?|allowance) (?:\w+ ){{0,2}}{_SPENT}
    \bupgrad\w+\b~\b(?:plan|tier|pro|plus|premium|paid)\b
    \b(?:plan|tier)\b~(?:not|n't) (?:includ|cover)
""")
LOGIN = _any(rf"""
    (?:{_BAD}|\bno|\bvalid)[ -](?:[\w-]+[ -])?(?:api|subscription|access|secret)[ -]?key
    {_BAD} (?:\w+ )?(?:token|credentials?|grant|auth\w*)\b(?! (?:limit|count|in json))
    \bno (?:\w+ ){{0,2}}credentials; \bno (?:access |auth |bearer |oauth )?token (?:found|provided)
    {_SECRET}(?: [^ \n]+){{0,5}} (?:invalid(?! request| arg)|expired|revoked|not valid|leaked)
    {_SECRET}~(?:incorrect|invalidated|suspended|deactivated); failed to (?:log|sign) ?in
    (?:api[ -]?key|credentials?\b|(?:access|auth) token)~(?:missing|not (?:set|found|provided|conf))
    api[ -]?key~(?:required|must be set|disabled|blocked); (?:provided?|\bset)\b~api[ -]?key
    (?:missing|not set)~api[ -]?key; (?:load|locate|resolve|find|retriev)~credentials
    \bauthenticat\w+ (?:error|fail|required|exception); (?:failed|unable) to authenticate
    \bunauthenticated; \bunauthori[sz]ed; not (?:authenticated|logged in|signed in); re-?authenticat
    \b(?:log|sign)(?:ging|ing)?[ -]?in (?:again|required|fail|expired); please (?:log|sign) ?in
    run \W?(?:\w+ |/)login; refresh~\btoken\b; token (?:refresh|exchange|data); only authori[sz]ed
    \b(?:auth|authori[sz]ation) (?:error|fail)(?!\W+5\d\d| code); (?:missing|insufficient)~scopes
    {_HOLDER}(?: [^ \n]+){{0,4}} {_BARRED}; access (?:was|has been) (?:terminated|revoked|suspended)
    (?:location|region|country|territory)\b~not supported; verify your account
    (?:令牌|密钥|密鑰|秘钥|api ?key|token)~(?:无效|無效|过期|错误|不正确); 无效的?~(?:令牌|密钥|key)
    认证失败; 鉴权; 身份验证; 未授权; 未登录; 重新登录; 未提供令牌; 認証; キーが無効; 인증
    (?:clave|chave|cl[eé]|chiave|schlüssel)\b~(?:inv[aá]lid|no v[aá]lid|non valid|ungültig)
    ungültiger~(?:schlüssel|key)
    autenti[cf]; authentifi
    n[aã]?o autorizado
    non autoris
    авториз; аутентиф; (?:неверный|недействительный)~(?:ключ|токен)
    \bno auth\w* (?:\w+ )?(?:available|found|configured|provided); unrecognized client
    \buser not found; {_BAD} signature(?!~think); signature~(?:not match|expired)
    header value~bearer; \bauth unavail; \b(?:log|sign) ?in (?:to continue|first)
    (?:must|need to) (?:be )?(?:log|sign|authenticat)
    \bkey\b (?:\w+ ){{0,2}}(?:deleted|disabled|inactive)
    api[ -]?key~(?:empty|not defined|undefined); (?:not|in|un) ?(?:eligible|licensed|entitled)\b
    valid licen[sc]e; must be a member
    封禁; 封号; 请先?登[录陆]; 实名; 认证; 登录~(?:过期|失效); (?:令牌|密钥)~(?:不可用|禁用|失效)
    geçersiz~anahtar
    yetkisiz
    xác thực; nieprawidłowy~klucz
    ongeldige~sleutel
""")
BUSY = _any(r"""
    overload; (?:high|heavy) (?:load|demand|traffic)
    \b(?:at|over|no|insufficient) (?:\w+ )?capacity; capacity (?:exceeded|exhausted|constraint)
    (?:server|service|system|model)s? (?:is |are )?busy; too busy
    (?:temporarily|service|currently) unavailable; no (?:healthy|available) \w+; degraded
    繁忙; 负载; 过载; 访问量过大; 過負荷; 混雑; 과부하
    sobrecarg; surcharg
    überlastet
    sovraccaric
    перегруж
""")
TOO_LONG = _any(r"""
    context[ -](?:length|window|size|limit); (?:prompt|input|message|request)~too (?:long|large)
    (?:model|input|output) token (?:limit|count|max); maximum prompt
    上下文; 超长; 长度
    (?:tokens?|characters?|length|size)\b~\bexceeds?\b; exceeds?\b~(?:tokens|characters|length)
    (?:number of|too many|max\w*) (?:\w+ )?(?:tools|images|functions|files)\b
    (?:number of|too many|max\w*) (?:\w+ )?(?:turns|turn limit|steps|iterations)\b
""")
BAD_CALL = _any(r"""
    \bmodel\b~(?:not found|not exist|n't exist|not supported|deprecated|decommissioned|retired)
    (?:unknown|invalid|unsupported|no such|not a valid) (?:model|provider); no endpoints found
    \bmodel\b~(?:disabled|no longer|not available for); no (?:\w+ )?models? (?:selected|found|load)
    validation exception; content (?:filter|policy|management|exists risk); usage polic; moderation
    (?:unknown|unexpected|unrecogni[sz]ed|unsupported|invalid) (?:\w+ )?(?:option|argument|flag)
    (?:unknown|unsupported|invalid|missing required) (?:parameter|field|value|variant|schema)
    (?:does not|doesn't) support; no such file; \benoent\b; \beacces\b; \beperm\b; \be2big\b
    cannot find (?:module|package); read-only file system; operation not permitted
    trusted directory
    模型不存在; 参数; 不支持; 敏感
    (?:version|client|cli)\b~(?:no longer supported|outdated|too old)
    (?:update|upgrade)~\bversion\b; (?:thinking|thought|reasoning)[ .`](?:block|signature|content)
    end of life; \bsunset
    (?:inappropriate|sensitive|unsafe|prohibited|harmful) (?:\w+ )?(?:content|messages?|words?|info)
""")
SLOW = _any(r"""
    timed?[ -]?out\b(?![ =:"]*(?:must|is not|should)); \b(?:e|esocket)timedout; deadline~ex[cp]
    (?:took|taking) too long; \b(?:no|not|didn't) ~\b(?:within|after|for) \d+ ?(?:m?s\b|sec|min)
    (?:did not|didn't) (?:finish|respond|answer|complete) (?:with)?in; time limit
    超时; 逾時; タイムアウト; 시간 초과; zeitüberschreitung
    tiempo de espera; tempo (?:limite|esgot)
    d[eé]lai~(?:d[eé]pass|expir); тайм-?аут; время ожидания
    \bstall(?:ed|s)?\b; \b(?:idle|inactive|silent) for \d
    süre aşımı; zaman aşımı
""")
DOWN = _any(r"""
    unavailable; (?:not|n't) available (?:right now|at the moment); internal (?:\w+ )?error
    server (?:had an )?error; bad gateway; upstream; unreachable; maintenance; \boutage; is down
    connection~(?:refused|reset|closed|error|fail|lost|abort|terminated|broken|drop); \bnetwork\b
    (?:unable to|can ?not|can't|could not|couldn't|failed to) (?:connect|reach|fetch|resolve host)
    \be(?:conn(?:refused|reset|aborted)|notfound|hostunreach|netunreach)\b; \beai again; getaddrinfo
    fetch failed; socket~(?:hang up|closed); (?:side|end|peer) closed; name resolution; no such host
    stream\b~(?:disconnected|ended|closed|interrupted|error); premature; \beof\b(?! while)
    error sending request; error occurred while processing; (?:try|retry)~later; \bterminated\W*$
    (?:did not|didn't) (?:provide|return)~(?:messages?|response|content); incomplete (?:chunk|read)
    failed to (?:get|receive)~response; broken pipe; \bepipe\b; certificate; \bnet::err; \bdns\b
    (?:connect|protocol|transport|proxy) error; server exception; on our (?:end|side); reconnecting
    (?:empty|\bno|invalid|malformed|unparsable) (?:\w+ )?(?:response|reply|choices)\b(?! format)
    provider(?: returned|-side); server-side; disconnected; \b(?:tls|ssl)\b; decoding response body
    (?:no longer|not) running; runner~(?:terminated|stopped); technical (?:issue|diff); not ready
    max retries exceeded with; no (?:\w+ )?(?:instances|providers|backends)~available
    不可用; 无可用; 服务(?:器)?~(?:异常|错误); 内部错误; 网络; 连接; 稍后; 利用できません; 서버 오류
    indispon[ií]; no (?:está )?disponible
    non disponibile
    nicht (?:verfügbar|erreichbar); недоступ
    no route to; (?:name or service|servname)~not known; nodename nor; goaway; \bund err
    \bload failed; \bmodel\b~(?:loading|warming|starting up|experiencing)
    no (?:\w+ ){1,2}available for; cloudflare; (?:trouble|problem|issues?) (?:connecting|reaching)
    request to +failed; finish reason\W+error; unexpected token \W*<; <!doctype; \bhang ?up
    系统~(?:异常|错误); 上游; 接続; 연결; соединени
""")
REFUSED = _any(r"""
    \bforbidden\b; access~denied; not authori[sz]ed; permission (?:denied )?error
    (?:not|n't) have (?:\w+ )?(?:access|permission); permission~denied on resource; \bo?auth\b
    \bauthentication\b; \bauthori[sz]ation\b; api[ -]?key; \blogin\b
    无权; 权限
    \bno (?:permission|access)\b; illegal access; certification fail; \bpolicy enable
    \baccess tokens?\b; api has not been used in project
    \bnot (?:enabled|allowed) (?:for|on|in) (?:your|this) (?:acc|org|proj)
""")
BROKEN = _any(r"""
    bad request; not found; permission denied; traceback \(; \bpanicked\b; segmentation fault
    (?:type|value|key|range|index|validation|parse) error; core dumped; error (?:load|pars|read)
    (?:failed to|could not|unable to) (?:parse|deserialize|load|read|open|spawn|start|exec|find)
    \b(?:cannot|can't|must|may not|should)\b; \b(?:un)?expected\b(?! error); not valid; malformed
    \brequire[ds]\b; (?:not|n't) (?:supported|allowed|installed|recognized|permitted); \billegal
    \bunsupported; \binvalid\b; \btool (?:use|call|result); \bsandbox; \bbwrap; \busage:; \bmissing
    has no attribute; is not (?:an? |defined); \bexceeds\b; too (?:large|long|many); \bblocked
    not (?:configured|specified|set|implemented|a git repo); \bno ~(?:specified|configured|found)
    \bpermissions\b; deprecated; n(?:ot|'t) exist; \bunknown (?!error|exception)\w; \bmax tokens
    \bundefined\b; \bschema\b; \bparam(?:eter)?s?\b
    (?:decode|encode|runtime|unicode|lookup|zod|json|os|io) error; out of range; \bcorrupt
    \bsig(?:segv|abrt|kill); \bkilled\b; expecting value
""")
# With no cause named, it still matters what the trouble is with.
SERVICE_TROUBLE = _any(rf"""
    {_SERVICE}~{_TROUBLE}; {_TROUBLE}\w* (?:\w+ ){{0,3}}(?:from|with|at) (?:\w+ )?{_SERVICE}
    try again (?:in|shortly|soon); \btemporar; \btransient
""")
