"""Reply limits in Redis or Valkey, so that several daemons share them.

The same two calls as the journal's. Addresses are stored only as hashes, and every key expires.
When the server cannot be reached a call raises, and so no reply is sent.
"""

import secrets

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from kitcat_mail.config.sending import Replies
from kitcat_mail.store.journal import Claim, short_key

TIMEOUT = 2
# The braces keep all our keys in one slot of a cluster, as a script needs.
_PREFIX = "{kitcat-mail}:"
_LAST_HOUR = _PREFIX + "replies"

# One script, so that of several claimants one wins; on the server's clock, which they all share.
_CLAIM = """
local now = tonumber(redis.call('TIME')[1])
redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', now - 3600)
if redis.call('EXISTS', KEYS[1]) == 1 then return 'REPEAT' end
if redis.call('ZCARD', KEYS[2]) >= tonumber(ARGV[2]) then return 'OVER_CAP' end
redis.call('SET', KEYS[1], ARGV[3], 'EX', ARGV[1])
redis.call('ZADD', KEYS[2], now, ARGV[3])
redis.call('EXPIRE', KEYS[2], 3600)
return 'GRANTED'
"""
_RELEASE = """
redis.call('ZREM', KEYS[2], redis.call('GET', KEYS[1]) or '')
return redis.call('DEL', KEYS[1])
"""


class SharedLimits:
    def __init__(self, settings: Replies) -> None:
        self._server = redis.Redis.from_url(
            settings.redis or "",
            password=settings.redis_password.read() if settings.redis_password else None,
            decode_responses=True,
            socket_timeout=TIMEOUT,
            socket_connect_timeout=TIMEOUT,
            retry=Retry(NoBackoff(), retries=1),  # for a connection that a restart has closed
        )

    def claim_reply(self, sender: str, template: str, *, interval: float, hourly_cap: int) -> Claim:
        arguments = (round(interval), hourly_cap, secrets.token_hex(8))
        name = self._server.eval(_CLAIM, 2, _key(sender, template), _LAST_HOUR, *arguments)
        return Claim[str(name)]

    def release_reply(self, sender: str, template: str) -> None:
        self._server.eval(_RELEASE, 2, _key(sender, template), _LAST_HOUR)


def _key(sender: str, template: str) -> str:
    return f"{_PREFIX}replied:{short_key(sender.casefold(), template)}"
