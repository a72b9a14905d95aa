"""An aiosmtpd server that offers only one AUTH mechanism: smtp_auth_server.py PORT MECHANISM.

It prints a line for each login and each message. With XOAUTH2 it takes any token but `expired`.
"""

import sys
from base64 import b64decode
from threading import Event

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

port, mechanism = int(sys.argv[1]), sys.argv[2]


def check_password(server, session, envelope, used, login):
    print("login", used, login.login.decode(), flush=True)
    return AuthResult(success=login.password == "pässword".encode(), handled=False)


class Handler:
    async def auth_XOAUTH2(self, server, arguments):
        user, bearer, *_ = b64decode(arguments[1]).decode().split("\x01")
        print("login XOAUTH2", user, bearer, flush=True)
        if bearer == "auth=Bearer expired":
            await server.challenge_auth('{"status": "401"}')
            return AuthResult(success=False, handled=False)
        return AuthResult(success=True)

    async def handle_DATA(self, server, session, envelope):
        print("message", *envelope.rcpt_tos, flush=True)
        return "250 OK"


Controller(
    Handler(),
    hostname="127.0.0.1",
    port=port,
    server_hostname="localhost",
    ready_timeout=60,
    authenticator=check_password,
    auth_required=True,
    auth_require_tls=False,
    auth_exclude_mechanism={"PLAIN", "LOGIN", "XOAUTH2"} - {mechanism},
).start()
Event().wait()
