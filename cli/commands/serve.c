#include "io/report.h"
#include "options/bounds.h"
#include "options/model.h"
#include "options/request.h"
#include "options/service.h"

#include "server/server.h"

#include <signal.h>

static server_options settings = {.host = "127.0.0.1",
                                  .port = 8000,
                                  .max_queue = 256,
                                  .max_body = 8 << 20,
                                  .max_connections = SERVER_MAX_CONNECTIONS,
                                  .idle_seconds = 60};
static text_list origins;
static bool log_requests;

static const option_group serve_options = {
    .title = "Server",
    .options =
        (const option[]){
            {"host", "ADDRESS", "to listen on (default: 127.0.0.1)", .string = &settings.host},
            {"port", "N", "default: 8000; 0 takes any that is free", .size = &settings.port,
             .max = 65535},
            {"api-key", "KEY", "that requests must bring (default: LOQUO_API_KEY, or none)",
             .string = &settings.api_key},
            {"cors", "ORIGIN",
             "let web pages of this origin call it, or with * of any; may be repeated",
             .texts = &origins},
            {"max-queue", "N", "the most requests that wait; more get 429 (default: 256)",
             .size = &settings.max_queue, .max = 1 << 20},
            {"max-body", "BYTES", "the largest request (default: 8MiB)",
             .bytes = &settings.max_body},
            {"max-connections", "N", "more wait to be accepted (default and most: 900)",
             .size = &settings.max_connections, .min = 1, .max = SERVER_MAX_CONNECTIONS},
            {"idle-timeout", "SECONDS", "closes a connection that moves no bytes (default: 60)",
             .size = &settings.idle_seconds, .min = 1, .max = 1 << 20},
            {"log-requests", NULL, "print each request's status, path and time",
             .sets = &log_requests},
            {0},
        },
};

static server *running;

static void stop(int number) {
    (void)number;
    server_stop(running);
}

static void on_stop_signals(void (*handler)(int)) {
    const struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
}

static void log_line(const char *line) {
    report("%s", line);
}

/* An empty key is more likely a slip than a wish for none. */
static lq_status read_key(lq_error *error) {
    const char *origin = settings.api_key ? "--api-key" : "LOQUO_API_KEY";
    if (!settings.api_key) settings.api_key = getenv(origin);
    span key = span_from(settings.api_key);
    if (!key.data || (key.size && span_equal(key, span_trim(key)))) return LQ_OK;
    return fail(error, LQ_ERROR_ARGUMENT, "%s is empty, or has white space at an end", origin);
}

/* A browser sends a scheme and a host, with no slash after them. */
static lq_status read_origins(lq_error *error) {
    settings.origins = origins.items;
    settings.origin_count = origins.count;
    for (size_t i = 0; i < origins.count; i++) {
        const char *origin = origins.items[i].data, *host = strstr(origin, "://");
        if (strcmp(origin, "*") != 0 &&
            (!host || !host[3] || strpbrk(host + 3, "/*") || strpbrk(origin, ", \t\r\n")))
            return fail(error, LQ_ERROR_ARGUMENT,
                        "--cors takes * or one origin such as http://localhost:3000, not '%s'",
                        origin);
    }
    return LQ_OK;
}

static lq_status serve(invocation *call, open_catalog *served, lq_error *error) {
    TRY(catalog_prepare(call, served, error));
    TRY(read_key(error));
    TRY(read_origins(error));
    if (log_requests) settings.log = log_line;
    TRY(server_open(&settings, &running, error));
    TRY(catalog_open(call, served, error));
    TRY(server_start(running, &served->models, model_scheduler_options(), error));
    on_stop_signals(stop);
    if (!server_is_local(running) && !settings.api_key)
        report("loquo: anyone who can reach this address can use the model: see --api-key");
    buffer names = {0};
    for (size_t i = 0; i < served->models.count; i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", served->services[i].name);
    report("serving %s at %s", buffer_string(&names), server_url(running));
    buffer_free(&names);
    lq_status status = server_run(running, error);
    on_stop_signals(SIG_DFL);
    return status;
}

static lq_status run(invocation *call, lq_error *error) {
    open_catalog served = {0};
    lq_status status = serve(call, &served, error);
    server_close(running);
    catalog_close(&served);
    return status;
}

const command serve_command = {
    .usage = "MODEL [MODEL...]",
    .summary = "Answer requests over OpenAI's and Anthropic's protocols",
    .example = "HuggingFaceTB/SmolLM2-135M-Instruct --port 8000",
    .common = "host|port|api-key|precision|device",
    .takes_text = true,
    .groups = {&serve_options, &service_options, &template_options, &text_options, &length_options,
               &layer_options, &precision_options, &device_options, &thread_options, &batch_options,
               &scheduler_options, &draft_options},
    .run = run,
};
