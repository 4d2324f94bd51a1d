/* An operator in C, with no library: a block of 16-bit registers, as a PLC
 * sends them, becomes {"registers":[...]}. They are big-endian and unsigned,
 * unless the parameter "signed" is "true". */
#include "sluice.h"

SLUICE_DETERMINISTIC

static int wants_signed(void) {
    char v[4];
    return sluice_param(SLUICE_TEXT("signed"), v, sizeof v) == 4 &&
           v[0] == 't' && v[1] == 'r' && v[2] == 'u' && v[3] == 'e';
}

static void output_number(int32_t n, int first) {
    char text[8], *end = text + sizeof text, *p = end;
    uint32_t rest = n < 0 ? -n : n;
    do {
        *--p = '0' + rest % 10;
    } while (rest /= 10);
    if (n < 0) *--p = '-';
    if (!first) *--p = ',';
    sluice_output(p, end - p);
}

SLUICE_RUN {
    if (sluice_input_size() % 2 != 0) {
        sluice_fault(SLUICE_TEXT("malformed"), SLUICE_TEXT("the last register has only one byte"));
        return;
    }
    if (sluice_input_size() == 0) sluice_log(SLUICE_WARN, SLUICE_TEXT("the block is empty"));

    int is_signed = wants_signed(), first = 1;
    uint8_t block[512];
    sluice_output(SLUICE_TEXT("{\"registers\":["));
    for (uint32_t n; (n = sluice_input_read(block, sizeof block)) > 0;) {
        for (uint32_t i = 0; i < n; i += 2, first = 0) {
            uint16_t value = block[i] << 8 | block[i + 1];
            output_number(is_signed ? (int16_t)value : value, first);
        }
    }
    sluice_output(SLUICE_TEXT("]}"));
}
