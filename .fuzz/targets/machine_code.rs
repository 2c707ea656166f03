#![no_main]

warpack_fuzz::decoder_target!(MachineCode);
