// A bit for each of the first 64 lanes of the subgroup, set where the predicate holds.

enum { SUBGROUP = 3 };

__attribute__((overloadable, convergent)) uint4 __spirv_GroupNonUniformBallot(int scope, bool predicate);

__attribute__((overloadable)) ulong __chip_ballot(int predicate) {
  uint4 lanes = __spirv_GroupNonUniformBallot(SUBGROUP, predicate != 0);
  return (ulong)lanes.y << 32 | lanes.x;
}
