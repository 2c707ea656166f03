#![no_main]

warpack_fuzz::target!(warpack::fuzzing::read_tables, warpack::fuzzing::valid_table);
