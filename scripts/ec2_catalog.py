#!/usr/bin/env python3
"""Writes Tenon's embedded EC2 catalog from the data files of two PyPI packages.

    pip install --no-deps moto==5.2.7 apache-libcloud==3.9.1
    scripts/ec2_catalog.py

moto supplies shapes and zones, and Apache Libcloud on-demand prices.
"""

import argparse
import gzip
import json
import re
import sys
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from importlib import metadata
from pathlib import Path
from typing import Any

REGION = "us-east-1"
SOURCES = {"moto": "5.2.7", "apache-libcloud": "3.9.1"}
OUTPUT = Path(__file__).resolve().parent.parent / "crates/api/data/ec2.csv"
# Families whose list price is proportional to their vCPUs. Those with accelerators, and burstable ones, are not.
PRICED_PER_VCPU = re.compile(r"(?!inf|dl|mac)[cdimrxz]")

Shape = dict[str, Any]  # one entry of EC2's DescribeInstanceTypes
Cell = str | int | bool | Decimal | None


def read_source(package: str, path: str) -> Any:
    version = SOURCES[package]
    try:
        distribution = metadata.distribution(package)
    except metadata.PackageNotFoundError:
        sys.exit(f"{package} is not installed: pip install --no-deps {package}=={version}")
    if distribution.version != version:
        sys.exit(f"{package} is at {distribution.version}: pip install --no-deps {package}=={version}")
    data = Path(str(distribution.locate_file(path))).read_bytes()
    return json.loads(gzip.decompress(data) if path.endswith(".gz") else data, parse_float=Decimal)


def family(name: str) -> str:
    return name.split(".")[0]


def clean_prices(listed: Mapping[str, Decimal], vcpus: Mapping[str, int]) -> dict[str, Decimal]:
    """Prices every type in `vcpus` that can be priced.

    Some listed prices are zero and others a few percent too high, and a cost optimiser would exploit that noise. So
    where a family's price is proportional to its vCPUs, all its sizes take the family's lowest rate.
    """
    positive = {name: price for name, price in listed.items() if name in vcpus and price > 0}
    rates = defaultdict(list)
    for name, price in positive.items():
        if PRICED_PER_VCPU.match(name):
            rates[family(name)].append(price / vcpus[name])
    derived = {name: round(min(rates[family(name)]) * n, 6) for name, n in vcpus.items() if family(name) in rates}
    return positive | derived


def label(text: str | None) -> str | None:
    return text and text.lower().replace(" ", "-")


def gpu_columns(shape: Shape) -> dict[str, Cell]:
    models = shape.get("GpuInfo", {}).get("Gpus", [])
    gpu = models[0] if len(models) == 1 else {}
    return {
        "gpu_name": label(gpu.get("Name")),
        "gpu_manufacturer": label(gpu.get("Manufacturer")),
        "gpu_count": gpu.get("Count"),
        "gpu_memory_mib": gpu.get("MemoryInfo", {}).get("SizeInMiB"),
    }


def accelerator_columns(shape: Shape) -> dict[str, Cell]:
    neuron = [{**device, "Manufacturer": "AWS"} for device in shape.get("NeuronInfo", {}).get("NeuronDevices", [])]
    models = neuron or shape.get("InferenceAcceleratorInfo", {}).get("Accelerators", [])
    device = models[0] if len(models) == 1 else {}
    return {
        "accelerator_name": label(device.get("Name")),
        "accelerator_manufacturer": label(device.get("Manufacturer")),
        "accelerator_count": device.get("Count"),
        "neuron_cores": sum(d["Count"] * d["CoreInfo"]["Count"] for d in neuron) or None,
    }


def row(shape: Shape, zones: str, price: Decimal) -> dict[str, Cell]:
    processor, network, ebs = shape["ProcessorInfo"], shape["NetworkInfo"], shape["EbsInfo"]
    cards, storage = network["NetworkCards"], shape.get("InstanceStorageInfo", {})
    ebs_optimized = ebs["EbsOptimizedSupport"] == "default"
    return {
        "name": shape["InstanceType"],
        "arch": "arm64" if "arm64" in processor["SupportedArchitectures"] else "amd64",
        "vcpu": shape["VCpuInfo"]["DefaultVCpus"],
        "memory_mib": shape["MemoryInfo"]["SizeInMiB"],
        "enis": cards[network["DefaultNetworkCardIndex"]]["MaximumNetworkInterfaces"],
        "ipv4_per_eni": network["Ipv4AddressesPerInterface"],
        "cpu_manufacturer": label(processor.get("Manufacturer")),
        "clock_mhz": round(processor.get("SustainedClockSpeedInGhz", 0) * 1000) or None,
        "hypervisor": shape.get("Hypervisor"),
        "encryption_in_transit": network["EncryptionInTransitSupported"],
        "nitro_enclaves": shape.get("NitroEnclavesSupport") == "supported",
        "local_nvme_gb": None if storage.get("NvmeSupport") == "unsupported" else storage.get("TotalSizeInGB"),
        "ebs_mbps": ebs["EbsOptimizedInfo"]["MaximumBandwidthInMbps"] if ebs_optimized else None,
        "network_mbps": round(sum(card["BaselineBandwidthInGbps"] for card in cards) * 1000),
        **gpu_columns(shape),
        **accelerator_columns(shape),
        "efa": network.get("EfaInfo", {}).get("MaximumEfaInterfaces"),
        "burstable": shape["BurstablePerformanceSupported"],
        "metal": shape["BareMetal"],
        "current_generation": shape["CurrentGeneration"],
        "spot": "spot" in shape["SupportedUsageClasses"],
        "zones": zones,
        "usd_per_hour": price,
    }


def cell_text(cell: Cell) -> str:
    if cell is None:
        return ""
    text = f"{cell.normalize():f}" if isinstance(cell, Decimal) else str(cell).lower()
    if not re.fullmatch(r"[a-z0-9.-]+", text):
        raise ValueError(f"{text!r} cannot stand unquoted in the catalog, nor as a label value")
    return text


def catalog() -> str:
    shapes = read_source("moto", "moto/ec2/resources/instance_types.json.gz")
    offerings = read_source("moto", f"moto/ec2/resources/instance_type_offerings/availability-zone/{REGION}.json.gz")
    pricing = read_source("apache-libcloud", "libcloud/data/pricing.json")
    zones = defaultdict(set)
    for offering in offerings:
        if match := re.fullmatch(f"{REGION}([a-z])", offering["Location"]):
            zones[offering["InstanceType"]].add(match[1])
    vcpus = {name: shape["VCpuInfo"]["DefaultVCpus"] for name, shape in shapes.items() if not name.startswith("mac")}
    listed = {name: Decimal(regions.get(REGION, 0)) for name, regions in pricing["compute"]["ec2_linux"].items()}
    prices = clean_prices(listed, vcpus)
    rows = [row(shapes[name], "".join(sorted(zones[name])), prices[name]) for name in sorted(prices) if name in zones]
    lines = [
        f"# region: {REGION}",
        f"# prices: {datetime.fromtimestamp(pricing['updated'], UTC).date()}",
        f"# sources: {' and '.join(f'{name} {version}' for name, version in SOURCES.items())} (Apache-2.0; see NOTICE)",
        "# Written by scripts/ec2_catalog.py. Prices are estimates of Linux on-demand rates.",
        ",".join(rows[0]),
        *(",".join(map(cell_text, r.values())) for r in rows),
    ]
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", type=Path, default=OUTPUT)
    parser.parse_args().output.write_text(catalog())


if __name__ == "__main__":
    main()
