def cases(paddle, legacy):
    return []
