GRAMS = {"g": 1, "kg": 1000, "lb": 453.592}


def grams(amount, unit):
    return amount * GRAMS[unit]
