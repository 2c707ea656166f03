#![no_main]

warpack_fuzz::target!(warpack::fuzzing::read_zip, warpack::fuzzing::valid_zip);
