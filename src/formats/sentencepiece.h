/* A SentencePiece model file, as far as it bears on encoding and decoding. */
#pragma once

#include "base/arena.h"

/* The two enums follow the file's own numbers. */
typedef enum piece_type {
    PIECE_ABSENT, /* no file has it: a token that is none of the pieces */
    PIECE_NORMAL,
    PIECE_UNKNOWN,
    PIECE_CONTROL,
    PIECE_USER_DEFINED,
    PIECE_UNUSED,
    PIECE_BYTE
} piece_type;

typedef enum piece_algorithm { PIECES_UNIGRAM = 1, PIECES_BPE } piece_algorithm;

typedef struct scored_piece {
    span text; /* valid UTF-8, and not empty */
    float score;
    piece_type type;
} scored_piece;

typedef struct piece_file {
    const scored_piece *pieces; /* by id */
    size_t count;
    int32_t unknown_id;
    piece_algorithm algorithm;
    bool byte_fallback;
    span unknown_surface; /* what an unknown piece decodes to */
    span bos_piece;
    span eos_piece;
    span pad_piece;
    span charsmap; /* may be empty */
    bool add_dummy_prefix;
    bool remove_extra_whitespaces;
} piece_file;

/* Reads the file into the arena. Settings that loquo does not run are refused by name. */
lq_status piece_file_load(arena *memory, const char *path, piece_file *file, lq_error *error);
