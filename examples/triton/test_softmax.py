from softmax import softmax

import lastbit


def test_softmax():
    lastbit.check(
        "softmax", softmax, dtype=["f32", "f16"], empty_row="nan", cases=50, framework="torch", device="ptx"
    )
