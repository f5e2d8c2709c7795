"""Invented messages, one for each way in which a failure is worded. They measure nothing."""

from pidexd.health.classify import AUTH, TIMEOUT, TOOLING, UNAVAILABLE, UNKNOWN, USAGE

BY_CLASS = {
    USAGE: """
        400: there are not enough credits in the wallet for this call
        The team's monthly budget is used up
        403: the trial has ended, so add a payment method
        The account is overdue
        500: spending cap reached for the project
        Weekly limit reached; it resets on Monday
        This model allows 50 calls per day on the free tier
        You have run out of messages for now
        Throttled: 20 requests per minute at most
        Concurrency limit exceeded for this key
        RESOURCE_EXHAUSTED
        The quota of this region is spent
        Upgrade your plan to use this model
        status 429
        HTTP 402
        402: the prompt is too long for this key
        Prompt size limit passed: 9000 > 4000. Upgrade to a paid account for more
        402: invalid token count for an expired key
        429: your API key is invalid for this many calls
        调用过于频繁
        今日次数已用完
        Demasiadas solicitudes
        Превышена квота
        Too many trials from this machine
        Se ha agotado su límite
    """,
    AUTH: """
        This account has been suspend
        400: the API key that was sent is not valid
        The access token expired an hour ago
        Could not load credentials for the profile
        Refreshing the token gave invalid_grant
        Your session has been revoked; sign in again
        This organization was suspended
        The signature does not match
        Calls from your country are not supported
        The key has insufficient scopes
        Access to this deployment is denied
        Unauthenticated
        status 401
        401: too many requests with a key that we do not know
        401: the server is busy checking who you are
        HTTP 403
        密钥已过期
        認証に失敗しました
        Ungültiger API-Schlüssel
        Неверный ключ
    """,
    UNAVAILABLE: """
        Authentication failed: cannot exchange the token: dial tcp 10.0.0.1:443: refused
        Token refresh failed: getaddrinfo EAI_AGAIN auth.example.test
        429: the engine is overloaded
        All servers are busy
        There is no healthy backend
        The model is warming up
        Down for maintenance until noon
        The connection was reset by the other side
        getaddrinfo EAI_AGAIN gateway.invalid
        The stream ended before the last event
        The TLS handshake broke off
        The provider sent an empty response
        Trouble on our side, so try again later
        status 529
        HTTP 502
        服务器繁忙
        Servicio no disponible
        404: the model tiny-2 does not exist
        The model tiny-1 was retired in May
        模型不存在
        404: we have nothing by that name
        410: tiny-1 is with us no more
        400: the 'tiny-3' model is not supported with this kind of account
        400: tiny-9 is not a valid model ID
        400: the model you requested has been discontinued
        400: we no longer serve this model
        400: unknown_model
        404: the model tiny-2 does not exist or you do not have access to it
        503: authentication service did not answer
        502: the rate limiter is unreachable
        500: failed to refresh the token cache
    """,
    TIMEOUT: """
        The read timed out
        ETIMEDOUT
        DEADLINE_EXCEEDED
        No first token within 90 seconds
        The answer took too long
        The stream stalled
        HTTP 504
        status 524
        応答がタイムアウトしました
        Zeitüberschreitung
        The provider sent no first byte
        503: first byte timeout
        Gave up on the server before its first token
        TTFT over 45 s
        The model never began to answer
        No response headers within the limit
        504: the login service is overloaded
    """,
    TOOLING: """
        400: the prompt is too long for this model
        The context window holds 8,192 tokens, and 9,000 were sent
        Unsupported parameter: top_k
        This model does not support tools
        Blocked by the content filter
        Too many images in one call
        This client version is too old
        spawn reviewer ENOENT
        Cannot find module 'left'
        No space left on device
        AttributeError: 'Reply' object has no attribute 'text'
        thread 'main' panicked
        Segmentation fault
        HTTP 422
        404 page not found
        400: temperature is not supported with this model
        Model tiny-2: streaming is not supported
    """,
    UNKNOWN: """
        Something went wrong
        Unknown error
        failed
    """,
}
FAILURES = [
    (line.strip(), kind) for kind, lines in BY_CLASS.items() for line in lines.strip().splitlines()
]
