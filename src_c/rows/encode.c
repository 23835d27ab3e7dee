/* Turns small whole numbers into codes, in one pass and without hashing. */
#include "common/simd.h"
#include "rows/rows.h"

/* Each cell is first narrowed to 16 bits. No level has either of these two values. */
enum { GAP = INT16_MIN, STRAY = INT16_MAX, LIMIT = INT16_MAX - 1 };

#define NARROW_INTEGERS(type)                                                  \
    for (int64_t i = 0; i < n; i++) {                                          \
        type x = ((const type *)numbers.cells)[first + i];                     \
        values[i] = (int16_t)(((x >= -LIMIT) & (x <= LIMIT)) ? x : STRAY);     \
    }                                                                          \
    break

/* Adding 1.5 * 2^52 leaves a whole number in the low bits, and is defined for any double. */
INLINE int16_t narrow_real(double x)
{
    double shifted = x + 0x1.8p52;
    int64_t bits;
    memcpy(&bits, &shifted, sizeof bits);
    bool is_whole = (shifted - 0x1.8p52 == x) & (fabs(x) <= LIMIT);
    int64_t otherwise = x == x ? STRAY : GAP;
    return (int16_t)(is_whole ? bits : otherwise);
}

INLINE void narrow(number_table numbers, int64_t first, int64_t n, int16_t *restrict values)
{
    switch (numbers.type) {
    case 'b':
        for (int64_t i = 0; i < n; i++)
            values[i] = ((const int8_t *)numbers.cells)[first + i];
        break;
    case 'B':
        for (int64_t i = 0; i < n; i++)
            values[i] = ((const uint8_t *)numbers.cells)[first + i];
        break;
    case 'h': NARROW_INTEGERS(int16_t);
    case 'i': NARROW_INTEGERS(int32_t);
    case 'q': NARROW_INTEGERS(int64_t);
    case 'f':
        for (int64_t i = 0; i < n; i++)
            values[i] = narrow_real(((const float *)numbers.cells)[first + i]);
        break;
    default:
        for (int64_t i = 0; i < n; i++)
            values[i] = narrow_real(((const double *)numbers.cells)[first + i]);
    }
}

code_range encode_numbers(number_table numbers, int16_t *codes, job *run)
{
    uint16_t lowest = UINT16_MAX, strays = 0;
    int16_t highest = -1;
    for (int64_t first = 0; first < numbers.n_cells && !strays; first += numbers.period) {
        int64_t n = smaller(numbers.period, numbers.n_cells - first);
        int16_t *restrict own = codes + first;
        if (job_cancelled(run, n))
            break;
        narrow(numbers, first, n, own);
        for (int64_t i = 0; i < n; i++) {
            uint16_t code = (uint16_t)(own[i] - numbers.firsts[i]);
            uint16_t if_gap = own[i] == GAP ? UINT16_MAX : 0;
            strays |= (uint16_t)((code >= (uint16_t)numbers.counts[i]) & ~if_gap);
            own[i] = (int16_t)(code |= if_gap);
            lowest = code < lowest ? code : lowest;
            highest = own[i] > highest ? own[i] : highest;
        }
    }
    return (code_range){(int16_t)lowest, highest, !strays};
}
