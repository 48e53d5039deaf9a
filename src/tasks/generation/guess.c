#include "tasks/generation/guess.h"

#include "base/size.h"

enum { SHORTEST_MATCH = 2, LONGEST_MATCH = 16, MOST_DOUBT = 4 };

size_t guess_next(const guesser *self, const int32_t *tokens, size_t count, size_t most,
                  int32_t *guesses) {
    if (most == 0) return 0;
    size_t longest = 0;
    size_t follows = 0;
    for (size_t end = count - 1; end > 0 && longest < LONGEST_MATCH; end--) {
        size_t length = 0;
        while (length < min_size(end, LONGEST_MATCH) &&
               tokens[end - 1 - length] == tokens[count - 1 - length])
            length++;
        if (length <= longest) continue;
        longest = length;
        follows = end;
    }
    if (longest < SHORTEST_MATCH + self->doubt) return 0;
    // The longer the text has repeated itself, the longer it is likely to go on.
    most = min_size(most, longest - self->doubt);
    for (size_t i = 0; i < most; i++)
        guesses[i] = follows + i < count ? tokens[follows + i] : guesses[follows + i - count];
    return most;
}

void guess_learn(guesser *self, size_t guessed, size_t right) {
    if (guessed && right == 0) self->doubt = min_size(self->doubt + 1, MOST_DOUBT);
    self->doubt -= min_size(self->doubt, right);
}
