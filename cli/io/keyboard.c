#include "io/keyboard.h"

#include "base/array.h"
#include "base/dynamic.h"
#include "base/file.h"
#include "base/size.h"

#include <errno.h>
#include <histedit.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <wchar.h>

enum { HISTORY_LINES = 1000 };

/* While it is asked to, a terminal puts these marks around pasted text. */
#define MARK_PASTES "\033[?2004h"
#define MARK_NO_PASTES "\033[?2004l"
#define PASTE_START L"\033[200~"
#define PASTE_END L"\033[201~"

#define EDIT_FUNCTIONS(X) \
    X(el_init)            \
    X(el_end)             \
    X(el_set)             \
    X(el_wset)            \
    X(el_source)          \
    X(el_gets)            \
    X(el_wgetc)           \
    X(el_winsertstr)      \
    X(history_init)       \
    X(history_end)        \
    X(history)

#define POINTER(name) __typeof__(name) *(name);
static struct { EDIT_FUNCTIONS(POINTER) } edit;

struct keyboard {
    EditLine *editor;
    History *lines;
    locale_t utf8; /* what libedit reads and writes in, whatever the environment says */
};

static const char *current_prompt = "";

static const char *give_prompt(EditLine *editor) {
    (void)editor;
    return current_prompt;
}

/* Inserts a paste as text, so that its line ends send nothing and its tabs complete nothing. */
static unsigned char insert_paste(EditLine *editor, wint_t key) {
    (void)key;
    const size_t end = wcslen(PASTE_END);
    ARRAY(wchar_t) text = {0};
    bool whole = true, ended = false;
    for (wchar_t next, last = 0; !ended && edit.el_wgetc(editor, &next) == 1; last = next) {
        if (!next || (last == L'\r' && next == L'\n')) continue;
        if (array_reserve(&text, text.count + 1))
            text.items[text.count++] = next == L'\r' ? L'\n' : next;
        else
            whole = false;
        ended = text.count >= end && !wmemcmp(text.items + text.count - end, PASTE_END, end);
    }
    whole = whole && ended && text.items;
    if (whole) text.items[text.count - end] = 0;
    whole = whole && (!text.items[0] || edit.el_winsertstr(editor, text.items) == 0);
    array_free(&text);
    return whole ? CC_REFRESH : CC_ERROR;
}

static void configure(const keyboard *keys) {
    HistEvent event;
    edit.history(keys->lines, &event, H_SETSIZE, HISTORY_LINES);
    edit.history(keys->lines, &event, H_SETUNIQUE, 1);
    edit.el_set(keys->editor, EL_HIST, edit.history, keys->lines);
    edit.el_set(keys->editor, EL_PROMPT, give_prompt);
    edit.el_set(keys->editor, EL_EDITOR, "emacs");
    edit.el_set(keys->editor, EL_SIGNAL, 1);
    edit.el_set(keys->editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
    edit.el_set(keys->editor, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    edit.el_set(keys->editor, EL_BIND, "\033[3~", "ed-delete-next-char", NULL);
    edit.el_source(keys->editor, NULL);
    edit.el_wset(keys->editor, EL_ADDFN, L"paste", L"Insert pasted text", insert_paste);
    edit.el_wset(keys->editor, EL_BIND, PASTE_START, L"paste", NULL);
}

lq_status keyboard_open(keyboard **opened, lq_error *error) {
#define SYMBOL(name) {#name, &edit.name},
    const dynamic_symbol symbols[] = {EDIT_FUNCTIONS(SYMBOL)};
    TRY(dynamic_load("libedit.so.2", "chatting at a terminal", symbols, COUNT_OF(symbols), error));
    keyboard *keys = *opened = calloc(1, sizeof *keys);
    if (!keys) return fail_memory(error);
    keys->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!keys->utf8) return fail_errno(error, "the locale C.UTF-8");
    locale_t before = uselocale(keys->utf8);
    keys->editor = edit.el_init("loquo", stdin, stderr, stderr);
    keys->lines = edit.history_init();
    if (keys->editor && keys->lines) configure(keys);
    uselocale(before);
    return keys->editor && keys->lines ? LQ_OK : fail_memory(error);
}

void keyboard_close(keyboard *keys) {
    if (!keys) return;
    if (keys->editor) edit.el_end(keys->editor);
    if (keys->lines) edit.history_end(keys->lines);
    if (keys->utf8) freelocale(keys->utf8);
    free(keys);
}

static void tell_terminal(const char *sequence) {
    if (isatty(STDERR_FILENO)) fputs(sequence, stderr);
}

keyboard_event keyboard_read(keyboard *keys, const char *prompt, span *line) {
    current_prompt = prompt;
    locale_t before = uselocale(keys->utf8);
    tell_terminal(MARK_PASTES);
    int size = 0;
    const char *text = edit.el_gets(keys->editor, &size);
    bool interrupted = !text && size < 0 && errno == EINTR;
    tell_terminal(MARK_NO_PASTES);
    *line = span_from(text ? text : "");
    if (text && span_trim(*line).size) {
        char *entry = strndup(text, line->size - span_ends_with(*line, SPAN("\n")));
        if (entry) edit.history(keys->lines, &(HistEvent){0}, H_ENTER, entry);
        free(entry);
    }
    uselocale(before);
    return text ? KEYBOARD_LINE : interrupted ? KEYBOARD_INTERRUPT : KEYBOARD_END;
}
