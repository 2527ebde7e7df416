"""CatBoost's files name a category by a hash of its text: see `native/python/city_hash.h`."""

from ort_treeop.compiled import binding


def catboost_hash(text: str | bytes) -> int:
    """Return the hash as a signed 32-bit number, the form in which model files hold it."""
    data = text if isinstance(text, bytes) else text.encode(errors="surrogatepass")
    return binding.catboost_hash(data)
