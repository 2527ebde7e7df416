// CityHash64 as of version 1.0.2, by whose low half CatBoost's files name a category. CatBoost has
// no call that returns it, and later versions of CityHash give other values.
#pragma once

#include <cstdint>
#include <string_view>

namespace treeop::python {

uint64_t city_hash(std::string_view text);

// Signed, as model files hold it.
inline int32_t catboost_hash(uint64_t city) { return static_cast<int32_t>(city); }

}  // namespace treeop::python
