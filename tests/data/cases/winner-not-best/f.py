def bowl2(x, y):
    return {"loss": (x - 0.3) ** 2 + (y - 0.3) ** 2}
