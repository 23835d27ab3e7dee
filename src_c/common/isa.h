/* One source, several instruction sets.
 *
 * Every .c file is compiled once per set, with PYLOD_ISA naming it. A family of kernels
 * exports one table of functions per set, and its wrapper picks a table at run time. */
#ifndef PYLOD_ISA_H
#define PYLOD_ISA_H

#define ISA_JOIN_(name, isa) name##_##isa
#define ISA_JOIN(name, isa) ISA_JOIN_(name, isa)

/* PER_ISA gives each instruction set's copy of `name` its own symbol, so that all can be linked
 * into one library. That is why headers redefine the names of their functions with it. */
#define PER_ISA(name) ISA_JOIN(name, PYLOD_ISA)

/* Declares the copies of table `name`. ISA_CHOOSE takes an index into runtime.ISA_NAMES. */
#if PYLOD_N_ISAS == 3
#define ISA_DECLARE(type, name) extern const type name##_portable, name##_avx2, name##_avx512
#define ISA_CHOOSE(name, isa) \
    ((isa) == 2 ? &name##_avx512 : (isa) == 1 ? &name##_avx2 : &name##_portable)
#else
#define ISA_DECLARE(type, name) extern const type name##_portable
#define ISA_CHOOSE(name, isa) ((void)(isa), &name##_portable)
#endif

#endif
