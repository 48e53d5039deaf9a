/* A Hugging Face folder while it is read, and the transformers classes that say how to read it. */
#pragma once

#include "base/map.h"
#include "tokenizer/load/load.h"

/* A token that the folder's settings name. */
typedef struct declared_token {
    span text;
    int64_t id; /* or NO_TOKEN */
    added_flags is;
    bool has_flags; /* false for a bare string, which leaves a token that is there alone */
    span role;      /* such as "bos_token"; empty for an additional special token */
} declared_token;

typedef ARRAY(declared_token) declared_list;

typedef struct folder {
    lq_tokenizer *tokenizer;
    arena memory; /* for what the tokenizer need not keep */
    const struct tokenizer_class *class;
    span class_name; /* as it was named, which may be one that runs as the generic class */
    bool is_slow;
    bool of_targets; /* as the caller asked, or as the second reading of a class that
                        `has_target_side` */
    bool saved_by_5; /* its tokenizer.json is by transformers 5, whose rules then apply */
    const json *overrides;
    const json *additions;  /* the caller's added tokens, or NULL */
    const json *written;    /* the files' settings under the overrides */
    const json *defaults;   /* the class's */
    const json *settings;   /* the written ones over those */
    declared_list numbered; /* the added tokens, by id */
    map by_text;            /* their places */
    declared_list named;    /* the special tokens, those with a role first */

    /* A class sets these to replace the template. Each is a list of "$A", "$B" and roles such as
     * "bos", any of them with a type id after a colon. */
    const char *single;
    const char *pair;
} folder;

/* A class is a recipe for the stages. Its fast form runs tokenizer.json, or else converts the older
 * files; its slow form runs the older files in Python's own way. */
typedef struct tokenizer_class {
    const char *name;
    const char *model_types; /* of config.json, each between spaces */
    const char *defaults;    /* the members of a JSON object */
    const char *file;        /* the first of the older files; NULL if it needs none */
    /* Fills in the model and stages from the older files. NULL if there are none. */
    lq_status (*load)(folder *source, lq_error *error);
    /* Makes the class's changes to tokenizer.json before it is read. May be NULL. */
    lq_status (*amend)(folder *source, const json **file, lq_error *error);
    /* Comes last, once the tokens are there. May be NULL. */
    lq_status (*complete)(folder *source, lq_error *error);
    added_flags role_flags; /* if any is set, `load` gives them to roles that are bare strings */
    bool mask_strips;
    const char *normalized_role; /* as a bare string, `load` seeks it in normalized text */
    bool converts_for_prefix;    /* add_prefix_space makes it prefer the older files */
    bool is_always_slow;
    bool has_target_side; /* it encodes a translator's targets in another way */
} tokenizer_class;

/* ---- For classes ----------------------------------------------------------------------------- */

/* Gives the file's path, or fails if the folder lacks it. */
lq_status folder_file(folder *source, const char *name, const char **path, lq_error *error);
/* Whether a switch is on. Its type was checked when the settings were read. */
bool setting_is_on(const folder *source, const char *key);
/* Replaces `*object` with a copy whose member `key` is `value`, or null if that is NULL. */
lq_status set_member(folder *source, const json **object, const char *key, const json *value,
                     lq_error *error);
/* Copies a switch of the settings into a stage of tokenizer.json, if that has the member. */
lq_status copy_setting(folder *source, const json **file, const char *stage, const char *member,
                       const char *key, lq_error *error);
/* Its data is NULL if no token has the role. */
span role_text(const folder *source, const char *role);
/* Adds an additional special token, as a bare string. */
lq_status name_special(folder *source, span text, lq_error *error);

/* Replaces the template. Each is a list as `single` is, in which "lang" is the token of the
 * source's language. */
lq_status frame_rows(folder *source, const char *single, const char *pair, lq_error *error);

/* ---- The steps of reading -------------------------------------------------------------------- */

/* NULL if loquo has no such class. The name may end in "Fast". */
const tokenizer_class *class_named(span name);
const tokenizer_class *class_for_model_type(span type);
/* Whether transformers 5 gives token types for this class, which loquo need not have. */
bool class_has_type_ids_in_5(span name);

/* `file` is tokenizer.json, or NULL. */
lq_status read_declared_tokens(folder *source, const json *file, bool converts, lq_error *error);
lq_status add_declared_tokens(folder *source, lq_error *error);
lq_status read_tokenizer_json(lq_tokenizer *tokenizer, const json *file, lq_error *error);
/* Gives tokenizer.json the pattern that fix_mistral_regex stands for, where transformers would. */
lq_status fix_mistral_regex(folder *source, const json **file, lq_error *error);
/* Reads the tokenizer's folder, unless nothing tells its class. */
lq_status load_folder(lq_tokenizer *tokenizer, const lq_tokenizer_options *options, bool *has_class,
                      lq_error *error);
