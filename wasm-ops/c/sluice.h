/* Version 1 of the Sluice operator ABI. docs/operators.md describes it. */
#ifndef SLUICE_H
#define SLUICE_H

#include <stdint.h>

#define SLUICE_IMPORT(name) __attribute__((import_module("sluice_v1"), import_name(#name)))

/* Opens the function that is called for each message: SLUICE_RUN { ... } */
#define SLUICE_RUN __attribute__((export_name("sluice_v1_run"))) void sluice_run(void)

/* Promises that the result depends on the input and the parameters alone. */
#define SLUICE_DETERMINISTIC \
    __attribute__((export_name("sluice_deterministic"))) void sluice_deterministic(void) {}

/* A string literal as the two arguments that text takes. */
#define SLUICE_TEXT(literal) ("" literal), (sizeof(literal) - 1)

enum sluice_level { SLUICE_DEBUG, SLUICE_INFO, SLUICE_WARN, SLUICE_ERROR };

/* The size of the whole input. */
SLUICE_IMPORT(input_size) uint32_t sluice_input_size(void);

/* Copies the next bytes of the input and returns their count. It is less than
 * size only at the end. */
SLUICE_IMPORT(input_read) uint32_t sluice_input_read(void *into, uint32_t size);

/* Copies as much of a parameter as fits and returns its whole length, or -1 if
 * there is none of that name. */
SLUICE_IMPORT(param) int32_t sluice_param(const char *name, uint32_t name_size, char *into, uint32_t size);

/* Appends to the result. */
SLUICE_IMPORT(output) void sluice_output(const void *data, uint32_t size);

/* Makes the message fail once the function returns. */
SLUICE_IMPORT(fault) void sluice_fault(const char *name, uint32_t name_size, const char *detail, uint32_t detail_size);

/* Writes a line to the appliance's log. */
SLUICE_IMPORT(log) void sluice_log(enum sluice_level level, const char *text, uint32_t size);

#endif
