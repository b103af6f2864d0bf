//! Instruction-set randomization.
