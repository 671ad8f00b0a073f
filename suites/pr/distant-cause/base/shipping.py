from units import grams


def postage(amount, unit):
    if grams(amount, unit) <= 2000:
        return 5
    return 12
