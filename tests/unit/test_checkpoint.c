#include "scratch.h"

#include "base/size.h"
#include "formats/bytes.h"
#include "formats/checkpoint.h"

#define TORCH FIXTURES "/torch/"
#define ENTRY(name, type, shape, offsets) \
    "\"" name "\": {\"dtype\": \"" type "\", \"shape\": " shape ", \"data_offsets\": " offsets "}"

static void assert_refused(const char *path, const char *words) {
    lq_error error;
    checkpoint *weights = NULL;
    assert_fails(checkpoint_open(path, &weights, &error), words);
    assert_null(weights);
}

static const char *write_safetensors(const char *name, const char *entries, size_t payload) {
    buffer file = {0};
    put_number(&file, strlen(entries) + 2, 8);
    buffer_printf(&file, "{%s}%*s", entries, (int)payload, "");
    const char *path = scratch_write(name, buffer_span(&file));
    buffer_free(&file);
    return path;
}

static size_t count_tensors(const char *path) {
    lq_error error;
    checkpoint *weights = NULL;
    assert_ok(checkpoint_open(path, &weights, &error));
    size_t count = checkpoint_count(weights);
    checkpoint_close(weights);
    return count;
}

static void assert_tensor(const tensor *view, const json *expected) {
    const json *shape = &expected->items[1];
    const json *values = &expected->items[2];
    assert_string_equal(dtype_name(view->type), expected->items[0].string.data);
    assert_int_equal(view->rank, shape->count);
    for (size_t axis = 0; axis < view->rank; axis++)
        assert_int_equal(view->shape[axis], shape->items[axis].integer);
    file_release((span){view->data, values->count ? 1 : 0});
    for (size_t i = 0; i < values->count; i++)
        assert_true(tensor_read(view, i) == json_number(&values->items[i]));
}

TEST(every_container_gives_pytorchs_values) {
    const char *const paths[] = {TORCH "zip.pt",    TORCH "zip64.pt",     TORCH "deflated.pt",
                                 TORCH "legacy.pt", TORCH "protocol5.pt", TORCH "xla.pt"};
    lq_error error;
    const json *expected = NULL;
    assert_ok(json_load(&scratch.memory, TORCH "tensors.json", &expected, &error));
    for (size_t p = 0; p < COUNT_OF(paths); p++) {
        checkpoint *weights = NULL;
        assert_ok(checkpoint_open(paths[p], &weights, &error));
        assert_int_equal(checkpoint_count(weights), expected->count);
        for (size_t i = 0; i < expected->count; i++) {
            assert_int_equal(checkpoint_find(weights, expected->items[i].key.data), i);
            assert_tensor(checkpoint_tensor(weights, i), &expected->items[i]);
        }
        assert_ptr_equal(checkpoint_tensor(weights, 0)->data, checkpoint_tensor(weights, 1)->data);
        checkpoint_close(weights);
    }
}

static const char *entry_text(const char *path, const char *key) {
    lq_error error;
    checkpoint *weights = NULL;
    const json *entry = NULL;
    assert_ok(checkpoint_open(path, &weights, &error));
    assert_ok(checkpoint_entry(weights, key, &scratch.memory, &entry, &error));
    checkpoint_close(weights);
    buffer out = {0};
    if (entry) json_write(&out, entry);
    const char *text = arena_string(&scratch.memory, buffer_span(&out));
    buffer_free(&out);
    return text;
}

TEST(objects_become_inert_data) {
    for (int i = 0; i < 2; i++) {
        const char *path = i ? TORCH "legacy.pt" : TORCH "protocol5.pt";
        assert_string_equal(
            entry_text(path, "extras"),
            "{\"numbers\": [null, true, 255, 65535, -1, 1099511627776, -9223372036854775808, "
            "\"<integer of 9 bytes>\", 0.5], \"arguments\": {\"__class__\": "
            "\"argparse.Namespace\", "
            "\"name\": \"é\", \"device\": {\"__class__\": \"torch.device\", \"__args__\": "
            "[\"cuda\", 1]}}, \"by_id\": {\"3\": \"c\"}, \"by_pair\": [[[\"a\", \"b\"], 0]], "
            "\"defaults\": {\"a\": 2}, \"loop\": [\"<cycle>\"], \"step\": \"<tensor f32 [2, "
            "1]>\"}");
        assert_string_equal(entry_text(path, "command"),
                            "{\"__class__\": \"posix.system\", \"__args__\": [\"touch ran\"]}");
        assert_string_equal(entry_text(path, "absent"), "");
    }
    assert_false(path_exists("ran"));
}

TEST(python_2_pickles_are_read) {
    span ordered = SPAN("\x80\2ccollections\nOrderedDict\n](](U\1aI5000000000\nee\x85R.");
    assert_string_equal(entry_text(scratch_write("a", ordered), NULL), "{\"a\": 5000000000}");
    span old_class = SPAN("\x80\2(cm\nC\no}U\1xK\1sb.");
    assert_string_equal(entry_text(scratch_write("a", old_class), NULL),
                        "{\"__class__\": \"m.C\", \"x\": 1}");
}

TEST(a_cut_file_is_refused_wherever_it_is_cut) {
    const char *const paths[] = {
        TORCH "zip.pt", TORCH "legacy.pt",
        write_safetensors("whole", ENTRY("a", "F32", "[64]", "[0, 256]"), 256)};
    for (size_t p = 0; p < COUNT_OF(paths); p++) {
        span whole = read_whole(paths[p]);
        for (size_t size = 0; size < whole.size; size += 1 + size / 16)
            assert_refused(scratch_write("cut", span_slice(whole, 0, size)), "copy it again");
    }
}

static const char *altered(const char *path, span old, span replacement) {
    span contents = read_whole(path);
    size_t at = span_find(contents, old);
    assert_int_not_equal(at, NOT_FOUND);
    memcpy((char *)contents.data + at, replacement.data, replacement.size);
    return scratch_write("altered", contents);
}

TEST(pytorch_files_that_cannot_be_read_say_why) {
    assert_refused(TORCH "sparse.pt", "tensor weight: only dense");
    assert_refused(TORCH "complex.pt", "ComplexFloatStorage");
    assert_refused(TORCH "module.pt", "save its state_dict");
    assert_refused(altered(TORCH "zip.pt", SPAN("sliced"), SPAN("S")), "data.pkl: the zip archive");
    assert_refused(altered(TORCH "legacy.pt", SPAN("K\3K\4\x86"), SPAN("K\4")), "reaches past");
    assert_refused(altered(TORCH "legacy.pt", SPAN("\x88X\n"), SPAN("\x89")), "big-endian");
    const span malformed[] = {SPAN("\x80\2."),        SPAN("\x80\2h\0."),    SPAN("\x80\2NNa."),
                              SPAN("\x80\2}(Nu."),    SPAN("\x80\2N(\x85."), SPAN("\x80\2Nt."),
                              SPAN("\x80\2N\x82\1."), SPAN("\x80\6N.")};
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_refused(scratch_write("a", malformed[i]), "pickle");
}

TEST(safetensors_must_tile_their_payload) {
    const char *const headers[][2] = {
        {ENTRY("a", "F32", "[1]", "[0, 4]"), "4 stray bytes"},
        {ENTRY("a", "F32", "[1]", "[4, 8]"), "follows a gap"},
        {ENTRY("a", "F32", "[2]", "[0, 8]") "," ENTRY("b", "F32", "[1]", "[4, 8]"), "overlaps"},
        {ENTRY("a", "F32", "[1]", "[0, 4]") "," ENTRY("a", "F32", "[1]", "[4, 8]"), "twice"},
        {ENTRY("a", "F32", "[3]", "[0, 8]"), "do not match its 8 bytes"},
        {ENTRY("a", "F32", "[4294967296, 4294967296]", "[0, 0]"), "do not match its 0 bytes"},
        {ENTRY("a", "F32", "[-2]", "[0, 8]"), "shape[0]"},
        {ENTRY("a", "F32", "[2]", "[8, 0]"), "data_offsets"},
        {ENTRY("a", "F32", "[1, 1, 1, 1, 1, 1, 1, 1, 2]", "[0, 8]"), "limit of 8"},
        {ENTRY("a", "F4", "[16]", "[0, 8]"), "the type F4"},
        {ENTRY("a\\u0000b", "F32", "[2]", "[0, 8]"), "not text"},
        {ENTRY("\xFF", "F32", "[2]", "[0, 8]"), "the header"},
        {ENTRY("q.lora_A.weight", "F32", "[2]", "[0, 8]"), "LoRA"},
    };
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        assert_refused(write_safetensors("a", headers[i][0], 8), headers[i][1]);
    const char *legal = "\"__metadata__\": {}," ENTRY("scalar", "F64", "[]", "[0, 8]") "," ENTRY(
        "empty", "BF16", "[0, 3]", "[0, 0]");
    assert_int_equal(count_tensors(write_safetensors("a", legal, 8)), 2);
    // The size of this header is the byte with which a pickle begins.
    assert_int_equal(
        count_tensors(write_safetensors("a", arena_printf(&scratch.memory, "%126s", ""), 0)), 0);
}

static void write_index(const char *name, const char *shard) {
    const char *index = "{\"weight_map\": {\"base\": \"1.bin\", \"a\": \"%s\"}}";
    scratch_write(name, span_from(arena_printf(&scratch.memory, index, shard)));
}

TEST(shards_are_listed_and_stay_in_their_folder) {
    const char *index = "m/pytorch_model.bin.index.json";
    scratch_write("m/1.bin", read_whole(TORCH "zip.pt"));
    write_safetensors("m/2.bin", ENTRY("a", "U8", "[1]", "[0, 1]"), 1);
    write_index(index, "2.bin");
    assert_int_equal(count_tensors(scratch_path("m")), count_tensors(TORCH "zip.pt") + 1);
    const char *const shards[][2] = {{"3.bin", "3.bin: No such file"},
                                     {"1.bin", "tensor a is listed"},
                                     {"../m/2.bin", "not a file in this folder"},
                                     {scratch_path("m/2.bin"), "not a file in this folder"}};
    for (size_t i = 0; i < COUNT_OF(shards); i++) {
        write_index(index, shards[i][0]);
        assert_refused(scratch_path("m"), shards[i][1]);
    }
    write_safetensors("m/model.safetensors", "", 0);
    assert_int_equal(count_tensors(scratch_path("m")), 0);
}

TEST(other_formats_are_refused_by_name) {
    const char *const files[][3] = {
        {"model.Q4_K_M.gguf", "", "GGUF"},
        {"pytorch_model.bin", "GGUF\3", "GGUF"},
        {"graph.mindir", "", "MindIR"},
        {"tf_model.h5", "", "TensorFlow"},
        {"config.json", "{\"quantization_config\": {\"quant_method\": \"hqq\"}}", "hqq"},
        {"config.json", "{}", "no model.safetensors"},
        {"model.safetensors", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
        {"model.safetensors", "<!DOCTYPE html>", "not a safetensors or PyTorch file"},
        {"model-00001-of-00002.safetensors", "", "index is missing"},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const char *path = scratch_write(files[i][0], span_from(files[i][1]));
        assert_refused(scratch.folder, files[i][2]);
        remove(path);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(every_container_gives_pytorchs_values),
        scratch_test(objects_become_inert_data),
        scratch_test(python_2_pickles_are_read),
        scratch_test(a_cut_file_is_refused_wherever_it_is_cut),
        scratch_test(pytorch_files_that_cannot_be_read_say_why),
        scratch_test(safetensors_must_tile_their_payload),
        scratch_test(shards_are_listed_and_stay_in_their_folder),
        scratch_test(other_formats_are_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
