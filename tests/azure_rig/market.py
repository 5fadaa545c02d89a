"""A few sizes and prices, in the shapes of the Resource SKUs and Retail Prices APIs."""

REGION = "eastus"
SMALL, LARGE, OTHER, GPU = "Standard_D2s_v5", "Standard_D4s_v5", "Standard_E2s_v5", "Standard_NC24ads_A100_v4"
# Family, CPUs, GiB, GPUs and dollars an hour.
SIZES = {
    SMALL: ("standardDSv5Family", 2, 8, 0, 0.1),
    LARGE: ("standardDSv5Family", 4, 16, 0, 0.2),
    OTHER: ("standardESv5Family", 2, 16, 0, 0.13),
    GPU: ("StandardNCADSA100v4Family", 24, 220, 1, 3.7),
}


def skus():
    def sku(name, family, cpus, memory, gpus, _):
        has = {"vCPUs": cpus, "MemoryGB": memory, "GPUs": gpus, "LowPriorityCapable": True}
        has |= {"CpuArchitectureType": "x64", "HyperVGenerations": "V1,V2", "EncryptionAtHostSupported": True}
        return {
            "resourceType": "virtualMachines",
            "name": name,
            "family": family,
            "locations": [REGION],
            "locationInfo": [{"location": REGION, "zones": ["2", "1"]}],
            "capabilities": [{"name": key, "value": str(value)} for key, value in has.items()],
            "restrictions": [],
        }

    disk = {"resourceType": "disks", "name": "Premium_LRS", "locations": [REGION]}
    return [disk, *(sku(name, *figures) for name, figures in SIZES.items())]


def prices():
    return [
        {
            "armRegionName": REGION,
            "armSkuName": name,
            "currencyCode": "USD",
            "meterName": f"{name}{meter}",
            "productName": f"Virtual Machines Series{system}",
            "retailPrice": round(figures[-1] * factor, 4),
            "skuName": f"{name}{meter}",
            "type": "Consumption",
        }
        for name, figures in SIZES.items()
        for meter, system, factor in [("", "", 1), (" Spot", "", 0.3), (" Low Priority", "", 0.2), ("", " Windows", 2)]
    ]
