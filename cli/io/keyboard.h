/* Lines that a person types at the terminal on standard input, with editing and history. They come
 * through libedit, which is loaded when a keyboard opens. A process has at most one open. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

typedef struct keyboard keyboard;

typedef enum keyboard_event { KEYBOARD_LINE, KEYBOARD_INTERRUPT, KEYBOARD_END } keyboard_event;

lq_status keyboard_open(keyboard **opened, lq_error *error);
void keyboard_close(keyboard *keys);

/* Prompts on standard error. `line` is UTF-8, ends with its line end and lasts until the next call.
 * Pasted text is part of one line, whatever it holds. A signal that has a handler interrupts. */
keyboard_event keyboard_read(keyboard *keys, const char *prompt, span *line);
