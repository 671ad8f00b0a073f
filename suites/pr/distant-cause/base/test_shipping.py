from shipping import postage


def test_light_parcel():
    assert postage(2, "kg") == 5


def test_heavy_parcel():
    assert postage(5, "lb") == 12
