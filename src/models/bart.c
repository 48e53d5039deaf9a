/* BART, mBART, Marian and M2M-100, which NLLB is too: the first Transformer, with the norm after
 * each sublayer or before it, and with learned or sinusoidal positions.
 *
 *   encoder layer:  x += attention(x);  x += feed-forward(x)
 *   decoder layer:  the same, with  x += attention to the encoder's states(x)  between */
#include "base/elementary.h"
#include "models/common/builder.h"

enum { FIRST_LEARNED_POSITION = 2 };

static const double EPSILON = 1e-5;
static const double WAVELENGTH_BASE = 10000;

typedef struct bart bart;

typedef struct bart_family {
    weight (*positions)(builder *b, const bart *model);
    bool norms_first; /* and so once more, after the last layer */
    bool norms_embeddings;
    bool biases_logits;
    /* The config's defaults. */
    size_t vocabulary;
    const char *activation;
    bool scales_embeddings;
} bart_family;

struct bart {
    bart_family family;
    size_t width;
    size_t context;
    activation activate;
    weight embeddings;
};

/* ---- Positions ---- */

static weight learned_positions(builder *b, const bart *model) {
    weight table = tensor_matrix(b, "embed_positions", "weight",
                                 FIRST_LEARNED_POSITION + model->context, model->width);
    return weight_rows(table, FIRST_LEARNED_POSITION, model->context);
}

/* Zeroed, or NULL after a failure. */
static float *new_sinusoids(builder *b, size_t rows, size_t width, weight *table) {
    if (rows * width > MAX_CONFIG_SIZE)
        config_refuse(b, "max_position_embeddings is too large for a table of sinusoids");
    float *values = builder_alloc(b, rows * width, sizeof *values);
    *table = constant_vector(b, "sinusoids", values, width);
    table->rows = table->run = rows;
    table->row_stride = width;
    return values;
}

/* A row has all its sines, and then its cosines. */
static void put_wave(float *row, size_t width, size_t sines, size_t wave, double angle) {
    double sine = 0, cosine = 0;
    exact_sin_cos(angle, &sine, &cosine);
    row[wave] = (float)sine;
    if (sines + wave < width) row[sines + wave] = (float)cosine;
}

/* Older files hold the table, perhaps rounded to 16 bits, and transformers then reads it. */
static weight marian_positions(builder *b, const bart *model) {
    size_t width = model->width, sines = (width + 1) / 2;
    if (tensor_peek(b, "embed_positions.weight"))
        return tensor_matrix(b, "embed_positions", "weight", model->context, width);
    weight table;
    float *values = new_sinusoids(b, model->context, width, &table);
    FOR_EACH_INDEX(b, wave, sines) {
        double period = exact_pow(WAVELENGTH_BASE, 2.0 * (double)wave / (double)width);
        for (size_t position = 0; position < model->context; position++)
            put_wave(values + position * width, width, sines, wave, (double)position / period);
    }
    return table;
}

/* fairseq's, whose angles are in float32. They count on from the padding id, which has zeros. */
static weight m2m_100_positions(builder *b, const bart *model) {
    size_t width = model->width, sines = width / 2;
    size_t first = (size_t)b->spec->traits.pad_id + 1, rows = first + model->context;
    if (sines < 2) config_refuse(b, "d_model must be at least 4");
    tensors_ignore(b, "*embed_positions.weights");
    weight table;
    float *values = new_sinusoids(b, rows, width, &table);
    FOR_EACH_INDEX(b, wave, sines) {
        float decay = (float)(exact_log(WAVELENGTH_BASE) / (double)(sines - 1));
        float frequency = (float)exact_exp((float)wave * -decay);
        for (size_t position = first; position < rows; position++)
            put_wave(values + position * width, width, sines, wave, (float)position * frequency);
    }
    return table;
}

/* ---- Layers ---- */

static value_id norm_if(builder *b, bool wanted, value_id x, const char *name) {
    return wanted ? layer_norm(b, x, name, EPSILON) : x;
}

static value_id embed(builder *b, const bart *model, token_side tokens) {
    const model_traits *traits = &b->spec->traits;
    value_id x = op_embed(b, tokens, INPUT_IDS, tied_matrix(b, "embed_tokens", model->embeddings));
    if (config_flag(b, "scale_embedding", model->family.scales_embeddings))
        x = op_scale(b, x, sqrt((double)model->width));
    weight positions = model->family.positions(b, model);
    if (traits->positions_follow_pad && tokens == SIDE_TARGET) // whose positions start at 0
        positions = weight_rows(positions, (size_t)traits->pad_id + 1, model->context);
    x = op_add(b, x, op_embed(b, tokens, INPUT_POSITIONS, positions));
    return norm_if(b, model->family.norms_embeddings, x, "layernorm_embedding");
}

/* Source tokens attend to each other directly, and target tokens through caches. */
static value_id attend(builder *b, const char *name, value_id x, value_id to, token_side tokens,
                       attention options) {
    size_t width = width_of(b, x);
    tensors_enter(b, name);
    value_id queries = dense(b, x, "q_proj", width, true);
    value_id keys = dense(b, to, "k_proj", width, true);
    value_id values = dense(b, to, "v_proj", width, true);
    x = tokens == SIDE_TARGET ? cached_attention(b, queries, keys, values, options, NO_WEIGHT)
                              : op_attend(b, queries, keys, values, options, NO_WEIGHT, NO_WEIGHT);
    x = dense(b, x, "out_proj", width, true);
    tensors_leave(b);
    return x;
}

/* The decoder's if there are `states` to attend to, and otherwise the encoder's. */
static value_id layer(builder *b, const bart *model, value_id x, value_id states, size_t head_size,
                      size_t inner) {
    bool first = model->family.norms_first;
    token_side tokens = states ? SIDE_TARGET : SIDE_SOURCE;
    attention own = scaled_attention(head_size);
    own.mask.causal = tokens == SIDE_TARGET;
    value_id in = norm_if(b, first, x, "self_attn_layer_norm");
    x = op_add(b, x, attend(b, "self_attn", in, in, tokens, own));
    x = norm_if(b, !first, x, "self_attn_layer_norm");
    if (states) {
        in = norm_if(b, first, x, "encoder_attn_layer_norm");
        x = op_add(b, x,
                   attend(b, "encoder_attn", in, states, tokens, scaled_attention(head_size)));
        x = norm_if(b, !first, x, "encoder_attn_layer_norm");
    }
    in = norm_if(b, first, x, "final_layer_norm");
    value_id hidden = op_activate(b, dense(b, in, "fc1", inner, true), model->activate);
    x = op_add(b, x, dense(b, hidden, "fc2", model->width, true));
    return norm_if(b, !first, x, "final_layer_norm");
}

typedef struct stack_sizes {
    size_t layers;
    size_t head_size;
    size_t inner;
} stack_sizes;

static value_id stack(builder *b, const bart *model, stack_sizes sizes, value_id states) {
    const char *name = states ? "decoder" : "encoder";
    tensors_scope(b, "%s.", name);
    value_id x = embed(b, model, states ? SIDE_TARGET : SIDE_SOURCE);
    FOR_EACH_LAYER(b, i, sizes.layers) {
        tensors_scope(b, "%s.layers.%zu.", name, i);
        x = layer(b, model, x, states, sizes.head_size, sizes.inner);
    }
    tensors_scope(b, "%s.", name);
    return norm_if(b, model->family.norms_first, x, "layer_norm");
}

static value_id encode(builder *b, const bart *model) {
    const char *key = "encoder_attention_heads";
    size_t heads = config_aliased_size(b, "num_attention_heads", key, 16);
    stack_sizes sizes = {.layers =
                             config_aliased_size(b, "num_hidden_layers", "encoder_layers", 12)};
    sizes.head_size = config_share(b, model->width, "d_model", heads, key);
    sizes.inner = config_size(b, "encoder_ffn_dim", 4096);
    return stack(b, model, sizes, 0);
}

static value_id decode(builder *b, const bart *model, value_id states) {
    const char *key = "decoder_attention_heads";
    stack_sizes sizes = {.layers = config_size(b, "decoder_layers", 12)};
    sizes.head_size = config_share(b, model->width, "d_model", config_size(b, key, 16), key);
    sizes.inner = config_size(b, "decoder_ffn_dim", 4096);
    return stack(b, model, sizes, states);
}

/* ---- The families ---- */

/* Under whichever of their names a file keeps them. */
static weight shared_embeddings(builder *b, size_t width) {
    const char *name = tensor_peek(b, "shared.weight")                 ? "shared"
                       : tensor_peek(b, "encoder.embed_tokens.weight") ? "encoder.embed_tokens"
                       : tensor_peek(b, "decoder.embed_tokens.weight") ? "decoder.embed_tokens"
                                                                       : "shared";
    return input_embeddings(b, name, width, true);
}

/* The decoder reads the same text, shifted right, and is read at the text's last end token. */
static void classify(builder *b, const bart *model, value_id x) {
    model_traits *traits = &b->spec->traits;
    traits->start_id =
        model->family.norms_first ? NO_MARK : config_mark(b, "decoder_start_token_id", 2);
    tensors_top(b);
    x = op_activate(b, dense(b, x, "classification_head.dense", model->width, true),
                    ACTIVATION_TANH);
    x = dense(b, x, "classification_head.out_proj",
              classifier_labels(b, "classification_head.out_proj"), true);
    set_marked_head(b, HEAD_TARGET_CLASSES, x, ROWS_LAST_MARKED, config_mark(b, "eos_token_id", 2));
    drop_caches(b);
}

static void build(builder *b, bart_family family) {
    model_traits *traits = &b->spec->traits;
    config_only_flag(b, "is_encoder_decoder", true);
    bart model = {.family = family};
    model.width = config_aliased_size(b, "hidden_size", "d_model", 1024);
    model.context = traits->context = config_size(b, "max_position_embeddings", 1024);
    model.activate = config_activation(b, "activation_function", family.activation);
    traits->vocabulary = config_size(b, "vocab_size", family.vocabulary);

    tensors_base(b, "model.");
    tensors_ignore(b, "*coder.version"); /* of fairseq's format */
    model.embeddings = shared_embeddings(b, model.width);
    value_id states = encode(b, &model);
    set_head(b, HEAD_HIDDEN, states, ROWS_ALL);
    value_id x = decode(b, &model, states);
    if (family.positions == learned_positions && class_ends_with(b, "ForSequenceClassification")) {
        classify(b, &model, x);
        return;
    }
    weight head = output_embeddings(b, model.embeddings, true);
    weight bias = family.biases_logits && tensor_peek(b, "final_logits_bias")
                      ? tensor_matrix(b, "final_logits_bias", NULL, 1, traits->vocabulary)
                      : NO_WEIGHT;
    set_head(b, HEAD_LOGITS, op_linear(b, x, head, bias), ROWS_ALL);
}

static void build_bart(builder *b) {
    build(b, (bart_family){.positions = learned_positions,
                           .norms_embeddings = true,
                           .biases_logits = true,
                           .vocabulary = 50265,
                           .activation = "gelu"});
}

static void build_mbart(builder *b) {
    build(b, (bart_family){.positions = learned_positions,
                           .norms_first = true,
                           .norms_embeddings = true,
                           .biases_logits = true,
                           .vocabulary = 50265,
                           .activation = "gelu"});
}

static void build_marian(builder *b) {
    config_only_flag(b, "share_encoder_decoder_embeddings", true);
    build(b, (bart_family){.positions = marian_positions,
                           .biases_logits = true,
                           .vocabulary = 58101,
                           .activation = "gelu"});
}

static void build_m2m_100(builder *b) {
    int64_t pad = config_integer(b, "pad_token_id", 1);
    if (pad < 0 || pad >= MAX_CONFIG_SIZE) {
        config_refuse(b, "pad_token_id must be a token's id, since positions count on from it");
        return;
    }
    b->spec->traits.positions_follow_pad = true;
    b->spec->traits.pad_id = (int32_t)pad;
    build(b, (bart_family){.positions = m2m_100_positions,
                           .norms_first = true,
                           .vocabulary = 128112,
                           .activation = "relu",
                           .scales_embeddings = true});
}

enum { BART_TASKS = TRANSLATOR_TASKS | 1 << LQ_TASK_EMBED };

const architecture bart_architectures[] = {
    ARCHITECTURE("bart", BART_TASKS | READER_TASKS, build_bart),
    ARCHITECTURE("mbart", BART_TASKS | READER_TASKS, build_mbart),
    ARCHITECTURE("marian", BART_TASKS, build_marian),
    ARCHITECTURE("m2m_100", BART_TASKS, build_m2m_100),
    {0}};
