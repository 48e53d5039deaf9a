/* The parts of a regular expression that stand for one character. */
#pragma once

#include "constraint/cursor.h"
#include "constraint/regex.h"

typedef struct regex_reader {
    cursor in;
    regex_options options;
    bool ignores_case;
} regex_reader;

/* Reads a character, an escape, a dot or a class in brackets. */
expr regex_take_character(regex_reader *self);
