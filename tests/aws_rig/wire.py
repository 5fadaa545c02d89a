"""AWS's wire formats, driven by the service models that botocore ships, so that Tenon is not its own judge."""

import functools
import json
import re
from datetime import datetime
from urllib.parse import parse_qsl, unquote
from xml.sax.saxutils import escape

import botocore.session
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.parsers import create_parser
from botocore.validate import validate_parameters

KEY, SECRET, TOKEN = "AKIDTEST", "dummy-secret", "dummy-session-token"
XML_SERVICES = {"ec2": "ec2", "iam": "query", "sts": "query"}


@functools.cache
def model(service):
    return botocore.session.get_session().get_service_model(service)


def signed_service(method, url, headers, body):
    """The service that a request is signed for. Fails unless botocore arrives at the same signature."""
    fields = re.fullmatch(
        r"AWS4-HMAC-SHA256 Credential=(\S+), SignedHeaders=(\S+), Signature=(\S+)", headers["Authorization"]
    )
    _, _, region, service, _ = fields[1].split("/")
    request = AWSRequest(method, url, {name: headers[name] for name in fields[2].split(";")}, body)
    request.context["timestamp"] = headers["X-Amz-Date"]
    auth = SigV4Auth(Credentials(KEY, SECRET, TOKEN), service, region)
    assert auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request) == fields[3]
    return service


def read_request(service, path, headers, body):
    """The operation and its parameters as boto3 would take them. Fails on anything that the model lacks."""
    if service == "eks":
        action, parameters = "DescribeCluster", {"name": unquote(path.removeprefix("/clusters/"))}
    elif service == "arc-zonal-shift":
        resource = unquote(path.removeprefix("/managedresources/"))
        action, parameters = "GetManagedResource", {"resourceIdentifier": resource}
    elif service in XML_SERVICES:
        form = dict(parse_qsl(body.decode(), keep_blank_values=True))
        action = form.pop("Action")
        assert form.pop("Version") == model(service).api_version
        parameters = _take(form, "", model(service).operation_model(action).input_shape, service) or {}
        assert not form, f"{action} has no parameters {list(form)}"
    else:
        prefix, action = headers["X-Amz-Target"].split(".")
        metadata = model(service).metadata
        assert (prefix, headers["Content-Type"]) == (
            metadata["targetPrefix"],
            f"application/x-amz-json-{metadata['jsonVersion']}",
        )
        parameters = json.loads(body)
    validate_parameters(parameters, model(service).operation_model(action).input_shape)
    return action, parameters


def _take(form, path, shape, service):
    if path and not any(key == path or key.startswith(f"{path}.") for key in form):
        return None
    if shape.type_name == "structure":
        members = {}
        for name, member in shape.members.items():
            written = member.serialization.get("queryName") or member.serialization.get("name", name)
            members[name] = _take(form, f"{path}.{written[0].upper()}{written[1:]}".lstrip("."), member, service)
        return {name: value for name, value in members.items() if value is not None}
    if shape.type_name == "list":
        prefix, items = path if service == "ec2" else f"{path}.member", []
        while (item := _take(form, f"{prefix}.{len(items) + 1}", shape.member, service)) is not None:
            items.append(item)
        return items
    text = form.pop(path)
    # Like the SDKs, the model's list of instance types may lag behind EC2's.
    if getattr(shape, "enum", None) and shape.name != "InstanceType":
        assert text in shape.enum, f"{path} cannot be {text}"
    readers = {"boolean": {"true": True, "false": False}.__getitem__, "integer": int, "long": int, "double": float}
    return (readers | {"timestamp": datetime.fromisoformat}).get(shape.type_name, str)(text)


def write_reply(service, action, reply):
    """Fails unless botocore reads the same reply back."""
    shape = model(service).operation_model(action).output_shape
    if service in XML_SERVICES:
        content = _xml(reply, shape) if shape else ""
        content = f"<{action}Result>{content}</{action}Result>" if service != "ec2" else content
        body = f'<?xml version="1.0"?>\n<{action}Response xmlns="urn:test">{content}</{action}Response>'.encode()
    else:
        body = json.dumps(reply, default=datetime.timestamp).encode()
    parsed = _parse(service, 200, body, shape)
    assert {name: parsed.get(name) for name in reply} == reply, f"botocore reads another reply to {action}"
    return body


def write_error(service, status, code):
    error = f"<Error><Code>{code}</Code><Message>the fake says no</Message></Error>"
    bodies = {"ec2": f"<Response><Errors>{error}</Errors></Response>", "iam": f"<ErrorResponse>{error}</ErrorResponse>"}
    body = bodies.get(service, json.dumps({"__type": code, "message": "the fake says no"})).encode()
    assert _parse(service, status, body, None)["Error"]["Code"] == code
    return body


def _parse(service, status, body, shape):
    protocol = XML_SERVICES.get(service, "rest-json" if service in ("arc-zonal-shift", "eks") else "json")
    return create_parser(protocol).parse({"status_code": status, "headers": {}, "body": body}, shape)


def _xml(value, shape):
    def element(name, content, member):
        name = member.serialization.get("name", name)
        return f"<{name}>{_xml(content, member)}</{name}>"

    if shape.type_name == "structure":
        return "".join(element(name, field, shape.members[name]) for name, field in value.items())
    if shape.type_name == "list":
        return "".join(element("member", item, shape.member) for item in value)
    if shape.type_name == "timestamp":
        return value.isoformat()
    return json.dumps(value) if shape.type_name == "boolean" else escape(str(value))
