// Lays counter tables out again as plain arrays, so that a row needs no search in them.
//
// Hundreds of CatBoost's tables combine the same few category columns with different tests. So a
// row's categories are numbered once, and those numbers pick a record in a grid. A record holds
// the values of all the tables of those columns, for each way in which their tests can come out.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/sums/weights.h"
#include "fused/counters/tables.h"

namespace treeop {

// CatBoost's hashes of categories do.
TREEOP_INLINE bool fits_int32(uint64_t whole) { return (whole + (uint64_t{1} << 31)) >> 32 == 0; }

struct Grids {
  // Its categories are all the numbers of 32 bits that have a key in a table of that column alone.
  struct Column {
    uint32_t input;
    KeyIndex categories;
  };
  // A column or a test, and how far each step of its number moves in the values.
  struct Axis {
    uint32_t source, stride;
  };
  struct Member {
    uint32_t table;
    uint32_t offset;               // In a record.
    Range tests;                   // Of `axes`.
    uint32_t width, first_output;  // The table's.
  };
  // Number 0 of a column has the values of any other key. With one column, that is right for any
  // other number of 32 bits. With several, such a row has to search the tables.
  struct Grid {
    uint32_t first_value;
    Range columns;  // Of `axes`.
    Range members;
  };

  std::vector<Column> columns;
  std::vector<CounterPart> tests;  // Distinct, and ordered by column.
  std::vector<Axis> axes;
  std::vector<Member> members;
  std::vector<Grid> grids;
  std::vector<uint32_t> searched;  // The tables that would be too large in a grid.
};

// Appends the records to `values`, and fills in the parts' sources.
Grids lay_out_grids(std::vector<CounterTable>& tables, AlignedVector<float>& values);

}  // namespace treeop
