/* Guesses the next tokens from what followed the same ending earlier in the text. A guess costs a
 * row in the next step and changes no result; a right one saves a step. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { MOST_GUESSES = 15 };

/* Zeroed at first. */
typedef struct guesser {
    size_t doubt; /* grows with wrong guesses; a match must be longer by this much */
} guesser;

/* Writes up to `most` guesses, and returns how many. */
size_t guess_next(const guesser *self, const int32_t *tokens, size_t count, size_t most,
                  int32_t *guesses);
void guess_learn(guesser *self, size_t guessed, size_t right);
