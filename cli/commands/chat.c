/* A conversation, one line a turn. Every turn sends the whole of it again, and the scheduler finds
 * all but the newest part in its cache. */
#include "bulk/jobs.h"
#include "io/keyboard.h"
#include "io/output.h"
#include "io/report.h"
#include "io/stats.h"
#include "options/bounds.h"
#include "options/model.h"
#include "options/request.h"
#include "options/spelling.h"
#include "options/structure.h"

#include "base/charset.h"
#include "base/file.h"
#include "base/output.h"
#include "base/size.h"
#include "base/utf8.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct chat_loop {
    lq_model *model;
    lq_scheduler *scheduler;
    prompter prompts;
    lq_constraint *constraint;
    lq_request request;
    ARRAY(json) messages;
    arena memory;   /* of the messages */
    keyboard *keys; /* NULL unless standard input is a terminal */
    bool seed_given;
    size_t turns, input_tokens, reused_tokens, new_tokens;
} chat_loop;

static const option_group chat_options = {
    .title = "Output",
    .options =
        (const option[]){
            {"json", NULL, "print one JSON object for each answer", .sets = &output_settings.json},
            {0},
        },
};

static volatile sig_atomic_t interrupted;

static void note_interrupt(int number) {
    interrupted = number;
}

static lq_status add_message(chat_loop *talk, span role, span content, lq_error *error) {
    json *members = arena_new(&talk->memory, json, 2);
    content.data = arena_string(&talk->memory, content);
    if (!members || !content.data) return fail_memory(error);
    members[0] = (json){.type = JSON_STRING, .key = SPAN("role"), .string = role};
    members[1] = (json){.type = JSON_STRING, .key = SPAN("content"), .string = content};
    bool added =
        array_push(&talk->messages, (json){.type = JSON_OBJECT, .items = members, .count = 2});
    return added ? LQ_OK : fail_memory(error);
}

/* The next turn's request, which borrows `chat` and `memory`. */
static lq_status next_request(const chat_loop *talk, arena *memory, lq_chat *chat,
                              lq_request *request, lq_error *error) {
    const json messages = {
        .type = JSON_ARRAY, .items = talk->messages.items, .count = talk->messages.count};
    *chat = talk->prompts.defaults;
    *request = talk->request;
    request->chat = chat;
    request->chat_template = talk->prompts.chat_template;
    request->seed += talk->turns;
    return json_to_text(memory, &messages, &chat->messages, error);
}

static lq_status submit(chat_loop *talk, lq_job **job, lq_error *error) {
    arena memory = {0};
    lq_chat chat;
    lq_request request;
    lq_status status = next_request(talk, &memory, &chat, &request, error);
    if (status == LQ_OK) status = lq_scheduler_submit(talk->scheduler, &request, job, error);
    arena_free(&memory);
    return status;
}

static lq_status count_prompt(const chat_loop *talk, size_t *count, lq_error *error) {
    arena memory = {0};
    lq_chat chat;
    lq_request request;
    int32_t *ids = NULL;
    lq_status status = next_request(talk, &memory, &chat, &request, error);
    request.overflow = LQ_OVERFLOW_ERROR;
    if (status == LQ_OK)
        status = lq_request_encode_chat(talk->model, &request, &ids, count, &(bool){false}, error);
    lq_free(ids);
    arena_free(&memory);
    return status;
}

/* Drops the turns that did not fit in a prompt of `shown` tokens. Later prompts then begin as that
 * one did, and are found in the cache until the context is full again. */
static lq_status forget_unshown_turns(chat_loop *talk, size_t shown, lq_error *error) {
    size_t forgotten = 0;
    for (size_t count = SIZE_MAX; count > shown && talk->messages.count > 2; forgotten++) {
        talk->messages.count -= 2;
        memmove(talk->messages.items, talk->messages.items + 2,
                talk->messages.count * sizeof(json));
        TRY(count_prompt(talk, &count, error));
    }
    report("The context is full, so the model forgets the oldest %zu turn%s.", forgotten,
           forgotten == 1 ? "" : "s");
    return LQ_OK;
}

typedef struct shown_bytes {
    size_t reasoning, answer;
} shown_bytes;

/* A person sees the reasoning faint, on standard error. A program gets the text as it was written,
 * and so does a person who offers tools, since calls are in neither part. */
static lq_status show_more(const chat_loop *talk, const lq_result *result, shown_bytes *shown,
                           lq_error *error) {
    bool apart = talk->keys && result->content.data && !talk->prompts.defaults.tools.data;
    span answer = apart ? result->content : result->text;
    if (apart && result->reasoning.size > shown->reasoning) {
        span more = span_after(result->reasoning, shown->reasoning);
        fprintf(stderr, isatty(STDERR_FILENO) ? "\033[2m%s%.*s\033[0m" : "%s%.*s",
                shown->reasoning ? "" : "Thinking: ", (int)more.size, more.data);
        shown->reasoning = result->reasoning.size;
    }
    if (shown->reasoning && !shown->answer && answer.size) fputs("\n\n", stderr);
    TRY(file_write_all(STDOUT_FILENO, "standard output", span_after(answer, shown->answer), error));
    shown->answer = answer.size;
    return LQ_OK;
}

static lq_status stream_answer(chat_loop *talk, lq_job *job, lq_error *error) {
    const lq_result *result = lq_job_result(job);
    for (shown_bytes shown = {0}; result->finish == LQ_FINISH_NONE;) {
        if (interrupted)
            lq_job_cancel(job);
        else
            TRY(lq_scheduler_step(talk->scheduler, error));
        if (!output_settings.json) TRY(show_more(talk, result, &shown, error));
    }
    if (result->error) return fail(error, result->error->status, "%s", result->error->message);
    if (!output_settings.json) return print(error, talk->keys ? "\n\n" : "\n");
    buffer row = {0};
    buffer_append_byte(&row, '{');
    jobs_write_tokens(result, &row);
    buffer_printf(&row, ", \"finish_reason\": \"%s\"",
                  result->finish == LQ_FINISH_STOP ? "stop" : "length");
    jobs_write_parts(result, structure_is_asked(&talk->prompts.defaults, NULL), &row);
    buffer_append_string(&row, "}\n");
    return print_and_free(&row, error);
}

static lq_status answer(chat_loop *talk, span question, lq_error *error) {
    TRY(utf8_check(question, LQ_ERROR_INPUT, error));
    TRY(add_message(talk, SPAN("user"), question, error));
    lq_job *job = NULL;
    TRY(submit(talk, &job, error));
    interrupted = 0;
    lq_status status = stream_answer(talk, job, error);

    const lq_result *result = lq_job_result(job);
    if (status == LQ_OK && result->truncated)
        status = forget_unshown_turns(talk, result->input_tokens, error);
    if (status == LQ_OK) status = add_message(talk, SPAN("assistant"), result->text, error);
    if (result->sampled && !talk->turns && !talk->seed_given)
        report("seed %llu", (unsigned long long)talk->request.seed);
    talk->turns++;
    talk->input_tokens += result->input_tokens;
    talk->reused_tokens += result->reused_tokens;
    talk->new_tokens += result->id_count;
    lq_job_close(job);
    return status;
}

/* `storage` is getline's, for a script. */
static keyboard_event read_line(const chat_loop *talk, const char *prompt, buffer *storage,
                                span *line) {
    if (talk->keys) return keyboard_read(talk->keys, prompt, line);
    ssize_t size = getline(&storage->data, &storage->capacity, stdin);
    *line = (span){storage->data, size < 0 ? 0 : (size_t)size};
    return size < 0 ? KEYBOARD_END : KEYBOARD_LINE;
}

/* Reads a line, and more while they end in a backslash. False at the end of the input. */
static bool read_turn(const chat_loop *talk, buffer *turn, size_t *lines) {
    buffer storage = {0};
    keyboard_event event = KEYBOARD_LINE;
    turn->size = 0;
    for (bool goes_on = true; goes_on;) {
        span text;
        event = read_line(talk, turn->size ? ". " : "> ", &storage, &text);
        if (event != KEYBOARD_LINE) break;
        if (++*lines == 1) text = without_byte_order_mark(text);
        text.size -= span_ends_with(text, SPAN("\n"));
        text.size -= span_ends_with(text, SPAN("\r"));
        goes_on = span_ends_with(text, SPAN("\\"));
        buffer_append(turn, span_slice(text, 0, text.size - goes_on));
        if (goes_on) buffer_append_byte(turn, '\n');
    }
    buffer_free(&storage);
    if (talk->keys && event != KEYBOARD_LINE) fputc('\n', stderr);
    if (event == KEYBOARD_INTERRUPT) turn->size = 0;
    return turn->size || event != KEYBOARD_END;
}

static const char HELP[] = "Enter sends your turn. End a line with \\ to go on to another.\n"
                           "Pasted text is one turn, however many lines it has.\n"
                           "Up, Down        earlier turns; Ctrl-R searches them\n"
                           "Ctrl-C          stop an answer, or drop what you have typed\n"
                           "/clear          start over\n"
                           "/help           show this\n"
                           "/exit, Ctrl-D   leave\n";

static lq_status converse(chat_loop *talk, buffer *turn, lq_error *error) {
    if (talk->keys) {
        sigaction(SIGINT, &(struct sigaction){.sa_handler = note_interrupt}, NULL);
        report("Type /help for the keys and commands. Ctrl-D leaves.");
    }
    for (size_t line = 0; read_turn(talk, turn, &line);) {
        TRY(buffer_status(turn, error));
        span words = span_trim(buffer_span(turn));
        if (span_is(words, "/exit")) return LQ_OK;
        if (span_is(words, "/clear")) {
            talk->messages.count = 0;
        } else if (talk->keys && span_is(words, "/help")) {
            fputs(HELP, stderr);
        } else if (words.size) {
            size_t before = talk->messages.count;
            lq_status status = answer(talk, buffer_span(turn), error);
            if (status != LQ_ERROR_INPUT || !talk->keys) {
                TRY(in_context(error, status, "standard input:%zu", line));
                continue;
            }
            error_respell(error, spell_as_option);
            report("loquo: %s (/clear starts over)", error->message);
            talk->messages.count = min_size(before, talk->messages.count);
        }
    }
    return ferror(stdin) && !talk->keys ? fail_errno(error, "standard input") : LQ_OK;
}

static lq_status start(invocation *call, chat_loop *talk, lq_error *error) {
    TRY(request_from_options(call, LQ_TASK_GENERATE, &talk->request, error));
    if (talk->request.echo || talk->request.overflow == LQ_OVERFLOW_DROP)
        return fail(error, LQ_ERROR_ARGUMENT, "a chat has no use for --echo or --overflow drop");
    if (talk->request.overflow == LQ_OVERFLOW_DEFAULT)
        talk->request.overflow = LQ_OVERFLOW_TRUNCATE;
    if (isatty(STDIN_FILENO)) TRY(keyboard_open(&talk->keys, error));
    TRY(model_open(call, &talk->model, error));
    TRY(model_check_task(talk->model, LQ_TASK_GENERATE, error));
    talk->prompts = (prompter){.tokenizer = lq_model_get_tokenizer(talk->model),
                               .plain_text = talk->request.plain_text};
    TRY(prompter_start(&talk->prompts, error));
    TRY(structure_open(call, talk->model, &talk->constraint, error));
    talk->request.constraint = talk->constraint;
    lq_scheduler_options options = model_scheduler_options();
    return lq_scheduler_open(talk->model, &options, &talk->scheduler, error);
}

static lq_status run(invocation *call, lq_error *error) {
    chat_loop talk = {.seed_given = request_seed_given(call)};
    buffer turn = {0};
    lq_status status = start(call, &talk, error);
    if (status == LQ_OK) status = converse(&talk, &turn, error);
    stats_count("turns", talk.turns);
    stats_count("input_tokens", talk.input_tokens);
    stats_count("reused_tokens", talk.reused_tokens);
    stats_count("new_tokens", talk.new_tokens);
    buffer_free(&turn);
    keyboard_close(talk.keys);
    array_free(&talk.messages);
    arena_free(&talk.memory);
    lq_constraint_close(talk.constraint);
    prompter_free(&talk.prompts);
    lq_scheduler_close(talk.scheduler);
    lq_model_close(talk.model);
    return status;
}

const command chat_command = {
    .usage = "MODEL",
    .summary = "Talk with an instruct model",
    .example = "HuggingFaceTB/SmolLM2-135M-Instruct",
    .common = "system|temperature|max-new-tokens|precision|device",
    .unlisted = "echo|no-generation-prompt|continue-final-message|no-special-tokens|prefix-dir",
    .groups = {&template_options, &generation_options, &structure_options, &text_options,
               &length_options, &chat_options, &adapter_options, &precision_options,
               &device_options, &thread_options, &scheduler_options, &draft_options},
    .run = run,
};
