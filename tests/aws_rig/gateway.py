"""The endpoint that Tenon calls. It checks and records every request, and has a fake or moto answer it."""

import http.client
import json
import threading
import traceback
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import wire

# moto takes many seconds over these, so it is asked once, however often Tenon asks or gives up waiting.
UNCHANGING = {action: threading.Lock() for action in ("DescribeInstanceTypeOfferings", "DescribeInstanceTypes")}
REPLIES = {}


class AwsError(Exception):
    def __init__(self, code, status=400):
        self.code, self.status = code, status


class Gateway:
    def __init__(self):
        self.calls = []  # (service, action, parameters)
        self.violations = []
        self.fake = None  # has a method for each action that it answers
        self.moto_port = None  # answers the other actions
        # By action, what the next calls meet: an AwsError, or a function of the usual handler and the parameters.
        self.faults = defaultdict(list)
        self.denied = set()  # actions
        self.policy = None  # a call that it refuses is a violation
        gateway = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                try:
                    status, reply = gateway._answer(self, body)
                    self.send_response(status)
                    self.send_header("Content-Length", str(len(reply)))
                    self.end_headers()
                    self.wfile.write(reply)
                except ConnectionError:
                    pass  # a fault that loses the reply, or a Tenon that was stopped
                except Exception:
                    gateway.violations.append(traceback.format_exc())

            do_GET = do_POST

            def log_message(self, *_):
                pass

        ThreadingHTTPServer.request_queue_size = 128
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.05], daemon=True).start()

    def environment(self):
        return {
            "AWS_ACCESS_KEY_ID": wire.KEY,
            "AWS_SECRET_ACCESS_KEY": wire.SECRET,
            "AWS_SESSION_TOKEN": wire.TOKEN,
            "AWS_CONFIG_FILE": "/dev/null",
            "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": self.url,
            "AWS_REGION": "us-east-1",
            "NO_PROXY": "127.0.0.1",
        }

    def sent(self, action):
        """The parameters of each call that was no dry run."""
        return [parameters for _, name, parameters in self.calls if name == action and not parameters.get("DryRun")]

    def close(self):
        self.server.shutdown()
        self.server.server_close()
        assert not self.violations, self.violations[0]

    def _answer(self, request, body):
        if request.path == "/pod-identity":
            self.calls.append(("agent", "Credentials", {"Token": request.headers["Authorization"]}))
            keys = {"AccessKeyId": wire.KEY, "SecretAccessKey": wire.SECRET, "Token": wire.TOKEN}
            return 200, json.dumps(keys | {"Expiration": "2999-01-01T00:00:00Z"}).encode()
        service = "sts"  # a web identity is the one call that is not signed
        if "Authorization" in request.headers:
            service = wire.signed_service(request.command, self.url + request.path, request.headers, body)
        action, parameters = wire.read_request(service, request.path, request.headers, body)
        self.calls.append((service, action, parameters))
        if self.moto_port and not hasattr(self.fake, action):
            if action not in UNCHANGING:
                return self._ask_moto(request, body)
            with UNCHANGING[action]:
                if body not in REPLIES:
                    REPLIES[body] = self._ask_moto(request, body)
            return REPLIES[body]
        try:
            return 200, wire.write_reply(service, action, self._call(service, action, parameters))
        except AwsError as error:
            return error.status, wire.write_error(service, error.status, error.code)

    def _ask_moto(self, request, body):
        connection = http.client.HTTPConnection("127.0.0.1", self.moto_port)
        connection.request(request.command, request.path, body, dict(request.headers))
        reply = connection.getresponse()
        return reply.status, reply.read()

    def _call(self, service, action, parameters):
        assert not (refused := self.policy and self.policy.refused(service, action, parameters)), refused
        if action in self.denied:
            raise AwsError("UnauthorizedOperation" if service == "ec2" else "AccessDeniedException", 403)
        if parameters.get("DryRun"):
            raise AwsError("DryRunOperation", 412)
        handler = getattr(self.fake, action)
        fault = self.faults[action].pop(0) if self.faults[action] else None
        if isinstance(fault, AwsError):
            raise fault
        return fault(handler, parameters) if fault else handler(**parameters)
