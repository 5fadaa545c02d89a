from decimal import Decimal

import pytest

from ec2_catalog import cell_text, clean_prices


def cleaned(listed, vcpus):
    prices = clean_prices({name: Decimal(price) for name, price in listed.items()}, vcpus)
    return {name: cell_text(price) for name, price in prices.items()}


def test_family_takes_its_lowest_rate_per_vcpu():
    listed = {"m5.large": "0.106", "m5.xlarge": "0.192", "m5d.large": "0.113"}
    vcpus = {"m5.large": 2, "m5.xlarge": 4, "m5d.large": 2}
    assert cleaned(listed, vcpus) == {"m5.large": "0.096", "m5.xlarge": "0.192", "m5d.large": "0.113"}


def test_sizes_with_a_zero_or_missing_price_take_the_family_rate():
    vcpus = {"c5.large": 2, "c5.xlarge": 4, "c5.metal": 96}
    expected = {"c5.large": "0.085", "c5.xlarge": "0.17", "c5.metal": "4.08"}
    assert cleaned({"c5.large": "0", "c5.xlarge": "0.17"}, vcpus) == expected


@pytest.mark.parametrize("family", ["t3", "g5", "p4d", "inf2", "dl1"])
def test_burstable_and_accelerated_families_keep_their_listed_prices(family):
    small, large, free = (f"{family}.{size}" for size in ("small", "large", "xlarge"))
    listed = {small: "1", large: "9", free: "0"}
    assert cleaned(listed, {small: 2, large: 4, free: 8}) == {small: "1", large: "9"}


def test_types_without_a_shape_or_any_price_in_their_family_are_left_out():
    assert cleaned({"r9.large": "0", "m0.large": "0.1"}, {"r9.large": 2, "r9.xlarge": 4}) == {}


def test_text_that_would_need_quoting_is_refused():
    with pytest.raises(ValueError, match="unquoted"):
        cell_text("a,b")
