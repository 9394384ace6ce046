"""Stand-ins for AWS on loopback.

`Moto` is moto's real server. `FakeAws` starts at once, and is strict where moto is lax: it shuffles
points, wants exact dimensions, refuses over 1,440 periods, knows unlimited mode and denies calls.
Both are context managers with `settings` (an [aws] section) and `put_balance`.
"""

import json
import logging
import random
import time
from collections import defaultdict
from datetime import UTC, datetime
from statistics import fmean
from urllib.parse import parse_qsl
from urllib.request import Request, urlopen

from tests.support.web import WebServer

REGION, INSTANCE_ID = "us-east-1", "i-0123456789abcdef0"
SWITCH = "ModifyInstanceCreditSpecification"
DIMENSIONS = [{"Name": "InstanceId", "Value": INSTANCE_ID}]


def _settings(url):
    return {
        "region": REGION,
        "instance_id": INSTANCE_ID,
        "instance_type": "t4g.micro",
        "endpoint_url": url,
        "metadata_url": url,  # never asked; but if a guard breaks, the call stays on loopback
    }


class Moto:
    def __enter__(self):
        from moto.server import ThreadedMotoServer

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        self._server.start()
        self.url = f"http://127.0.0.1:{self._server.get_host_and_port()[1]}"
        self.settings = _settings(self.url) | {"credit_mode": "standard"}
        self.reset()
        return self

    def __exit__(self, *exception):
        self._server.stop()

    def reset(self):
        """Forget every point. moto's data is shared by all its servers in a process."""
        urlopen(Request(f"{self.url}/moto-api/reset", method="POST")).close()

    def client(self, service):
        import boto3

        return boto3.client(service, region_name=REGION, endpoint_url=self.url)

    def put_balance(self, points):
        """Each point is (time, balance). Points in one five-minute period are averaged."""
        data = [
            {
                "MetricName": "CPUCreditBalance",
                "Dimensions": DIMENSIONS,
                "Timestamp": datetime.fromtimestamp(moment, UTC),
                "Value": balance,
            }
            for moment, balance in points
        ]
        self.client("cloudwatch").put_metric_data(Namespace="AWS/EC2", MetricData=data)


class FakeAws(WebServer):
    """`calls` lists the operations asked for. `errors` maps one to the (status, code) it gets."""

    def __init__(self):
        super().__init__()
        self.settings = _settings(self.url)
        self.metrics = defaultdict(dict)
        self.mode = "standard"
        self.switches = []  # each mode that it was changed to
        self.unsuccessful = ""  # the code with which a switch fails inside a good reply
        self.loses_answers = False  # a switch is made, and the connection dropped
        self.baseline_gbps = 0.937
        self.calls = []
        self.errors = {}

    def put_balance(self, points):
        self.put("CPUCreditBalance", points)

    def put(self, metric, points):
        """Each point is (time, value), and replaces an earlier one at the same time."""
        self.metrics[metric].update(points)

    def deny(self, *operations):
        for operation in operations:
            ec2 = "Instance" in operation
            self.errors[operation] = (403, "UnauthorizedOperation" if ec2 else "AccessDenied")

    def answer(self, method, path, headers, body):
        if target := headers.get("X-Amz-Target"):
            return self._cloudwatch(target.rpartition(".")[2], json.loads(body))
        return self._ec2(dict(parse_qsl(body)))

    def _cloudwatch(self, operation, query):
        self.calls.append(operation)
        if operation in self.errors:
            status, code = self.errors[operation]
            return status, json.dumps({"__type": code, "message": "no"})
        if operation != "GetMetricStatistics":
            return 200, "{}"
        start, end, period = query["StartTime"], query["EndTime"], query["Period"]
        if not 0 < (end - start) / period <= 1440:
            return 400, json.dumps({"__type": "InvalidParameterCombination", "message": "no"})
        expired = time.time() - start > 63 * 86_400 and period % 3600
        metric, (statistic,) = query["MetricName"], query["Statistics"]
        found = []
        if query.get("Dimensions") == DIMENSIONS and "Unit" not in query and not expired:
            found = self._points(metric, statistic, start, end, period)
        points = [{"Timestamp": at, statistic: value} for at, value in found]
        return 200, json.dumps({"Label": metric, "Datapoints": points})

    def _points(self, metric, statistic, start, end, period):
        periods = defaultdict(list)
        for moment, value in list(self.metrics[metric].items()):
            if start <= moment < end:
                periods[moment - (moment - start) % period].append(value)
        combine = {"Average": fmean, "Sum": sum, "Minimum": min, "Maximum": max}[statistic]
        points = [(at, combine(values)) for at, values in periods.items()]
        random.Random(0).shuffle(points)
        return points

    def _ec2(self, query):
        self.calls.append(operation := query["Action"])
        if operation in self.errors:
            status, code = self.errors[operation]
            return status, _xml("Response/Errors/Error/Code", code)
        if operation == SWITCH:
            return self._switch(query)
        if operation == "DescribeInstanceTypes":
            path = "instanceTypeSet/item/networkInfo/networkCards/item/baselineBandwidthInGbps"
            return 200, _xml(f"{operation}Response/{path}", self.baseline_gbps)
        path = "instanceCreditSpecificationSet/item/cpuCredits"
        return 200, _xml(f"{operation}Response/{path}", self.mode)

    def _switch(self, query):
        if query.get("DryRun") == "true":
            return 412, _xml("Response/Errors/Error/Code", "DryRunOperation")
        asked = "InstanceCreditSpecification.1."
        unknown = "" if query[f"{asked}InstanceId"] == INSTANCE_ID else "InvalidInstanceID.NotFound"
        if code := unknown or self.unsuccessful:
            path = "unsuccessfulInstanceCreditSpecificationSet/item/error/code"
            return 200, _xml(f"{SWITCH}Response/{path}", code)
        if self.mode != (mode := query[f"{asked}CpuCredits"]):
            self.mode = mode
            self.switches.append(mode)
        path = "successfulInstanceCreditSpecificationSet/item/instanceId"
        return None if self.loses_answers else (200, _xml(f"{SWITCH}Response/{path}", INSTANCE_ID))


def _xml(path, text):
    for tag in reversed(path.split("/")):
        text = f"<{tag}>{text}</{tag}>"
    return text


class FakeMetadata(WebServer):
    """IMDSv2, with version 1 turned off."""

    def __init__(self):
        super().__init__()
        self.public_address = "203.0.113.10"
        self.role = "web"
        self.document = {
            "region": REGION,
            "instanceId": INSTANCE_ID,
            "instanceType": "t4g.nano",
            "pendingTime": "2024-01-01T00:00:00Z",
        }

    def answer(self, method, path, headers, body):
        if (method, path) == ("PUT", "/latest/api/token"):
            asked = headers.get("X-aws-ec2-metadata-token-ttl-seconds")
            return (200, "t0ken") if asked else (400, "")
        if headers.get("X-aws-ec2-metadata-token") != "t0ken":
            return 401, ""
        keys = {"AccessKeyId": "a", "SecretAccessKey": "b", "Token": "c"}
        content = {
            "/latest/dynamic/instance-identity/document": json.dumps(self.document),
            "/latest/meta-data/public-ipv4": self.public_address,
            "/latest/meta-data/iam/security-credentials/": self.role,
            f"/latest/meta-data/iam/security-credentials/{self.role}": json.dumps(
                keys | {"Expiration": "2999-01-01T00:00:00Z"}
            ),
        }.get(path)
        return (200, content) if content else (404, "")


class FakeLightsail(FakeAws):
    """As AWS answers a Lightsail instance: only the owner's key may ask, and only Lightsail."""

    KEY_ID, SECRET, NAME = "AKIAOWNER", "the-owners-secret", "WordPress-1"

    def __init__(self):
        super().__init__()
        self.lightsail = {
            "instance_name": self.NAME,
            "access_key_id": self.KEY_ID,
            "secret_access_key": self.SECRET,
        }
        del self.settings["instance_id"]

    def answer(self, method, path, headers, body):
        operation = headers.get("X-Amz-Target", "EC2").rpartition(".")[2]
        self.calls.append(operation)
        if operation != "GetInstanceMetricData" or operation in self.errors:
            return 400, json.dumps({"__type": "AccessDeniedException"})
        if f"Credential={self.KEY_ID}/" not in headers["Authorization"]:
            return 400, json.dumps({"__type": "UnrecognizedClientException"})
        query = json.loads(body)
        if query["instanceName"] != self.NAME:
            return 400, json.dumps({"__type": "NotFoundException"})
        metric, (statistic,) = query["metricName"], query["statistics"]
        unit = "Bytes" if metric.startswith("Network") else "Percent"
        span = (query["startTime"], query["endTime"], query["period"])
        found = self._points(metric, statistic, *span) if query["unit"] == unit else []
        data = [{"timestamp": at, statistic.lower(): value, "unit": unit} for at, value in found]
        return 200, json.dumps({"metricName": metric, "metricData": data})
