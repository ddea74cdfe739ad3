#include "harness/base/text.h"
#include "properties/attention/attention.h"
#include "properties/attention/reader.h"
#include "properties/deviations.h"
#include "properties/softmax_inputs.h"

namespace lastbit::attention {
namespace {

std::string usual_scale(const Params& params) {
  return text("{}", static_cast<float>(1 / std::sqrt(std::max<Value>(params["head_dim"], 1))));
}

std::string usual_output(const Params& params) {
  return params.is("dtype", "e4m3") ? "bf16" : std::string(query_format(params).name);
}

std::vector<Param> extent_params(Variant variant) {
  std::vector<Param> params{extent("batch", {2}, "sequences"), extent("heads", {2}, "heads of q"),
                            extent("kv_heads", {2}, "heads of the keys and values, which divide heads")};
  if (variant == Variant::paged) {
    params.insert(params.end(), {extent("tokens", {16, 128}, "queries of all sequences together"),
                                 extent("pages", {2}, "pages in each cache"),
                                 extent("max_pages", {2}, "pages in a row of page_table"),
                                 extent("page_size", {16}, "keys in a page")});
  } else {
    params.insert(params.end(), {extent("rows", {16, 64, 128}, "queries in a sequence"),
                                 extent("cols", {16, 64, 128}, "keys in a sequence")});
  }
  params.push_back(extent("head_dim", {8, 32}, "elements of a query, a key or a value"));
  return params;
}

std::vector<Param> parameters(Variant variant) {
  std::vector<std::string> dtypes{"bf16", "f16", "f32", "tf32"};
  if (variant != Variant::backward) dtypes.emplace_back("e4m3");
  std::vector<Param> params = extent_params(variant);
  params.insert(
      params.end(),
      {choice("dtype", dtypes, "the format of the inputs. tf32 is stored as f32"),
       choice("to", {"bf16", "f16", "f32"}, "the format of the results").defaulting_to(usual_output),
       real("scale", {1, 0.125F, 0.088388346F, 0.3F, 0.01F}, 0x1p-20F, 0x1p20F,
            "multiplies the scores: 1 / sqrt(head_dim) unless given")
           .defaulting_to(usual_scale),
       real("softcap", {0, 0, 50, 30, 2}, 0, 0x1p20F,
            "if not 0, a scaled score s becomes softcap * tanh(s / softcap)")});
  if (variant == Variant::paged) {
    params.insert(params.end(),
                  {choice("cache", {"dtype", "e4m3", "e5m2"},
                          "the format of the caches. FP8 takes k_scale and v_scale"),
                   on_off("causal", "hides the keys after a query's own").defaulting_to([](const Params&) {
                     return "1";
                   }),
                   softmax_inputs::window_param("left"), softmax_inputs::window_param("right")});
  } else {
    params.push_back(
        choice("order", {"bhsd", "bshd"}, "bshd has rows and cols before heads, in all but lse and mask"));
    std::ranges::copy(softmax_inputs::masking_params(), std::back_inserter(params));
  }
  params.insert(
      params.end(),
      {softmax_inputs::empty_row_param(),
       choice("unused", {"finite", "nan"}, "what the keys and values hold that no query's window reaches"),
       choice("weights", dtypes, "the format that P may be rounded to")
           .defaulting_to([](const Params& given) { return given.spell("dtype"); }),
       choice("scaled_q", {"f32", "to"}, "the format that q or k may be rounded to, once it is scaled"),
       choice("scores", {"f32", "to"}, "the format that scores may be rounded to, as an unfused kernel does"),
       choice("partials", {"f32", "to"}, "the format that the results of splits may be kept in")});
  return params;
}

std::string conflict(const Params& params) {
  if (is_paged(params) || !params.is("rng", "unknown") || params.real("dropout") == 0) return "";
  return "rng=unknown cannot be judged, since no output shows which weights were dropped. Give dropout=0, or "
         "rng=philox or flash2";
}

void fit(Params& params) {
  const Value heads = params["heads"];
  Value kv_heads = heads == 0 ? params["kv_heads"] : std::clamp<Value>(params["kv_heads"], 1, heads);
  while (heads > 0 && heads % kv_heads != 0) kv_heads = heads / (heads / kv_heads + 1);
  params.set("kv_heads", kv_heads);
  if (!is_paged(params)) return;
  for (const char* name : {"pages", "max_pages", "page_size"})
    params.set(name, std::max<Value>(params[name], 1));
  // Each query has its own key in the cache.
  const auto size = [&](const char* name) { return static_cast<double>(params[name]); };
  params.set("tokens", static_cast<Value>(
                           std::min(size("tokens"), size("batch") * size("max_pages") * size("page_size"))));
}

TensorSpec spec_along(const Params& params, const char* name, Role role, const Format& format,
                      const std::vector<std::string>& dims) {
  std::vector<int64_t> sizes;
  sizes.reserve(dims.size());
  for (const std::string& extent_name : dims) sizes.push_back(params[extent_name]);
  return along(dims, {name, role, &format, Shape::from_dims(sizes)});
}

TensorSpecs paged_tensors(const Params& params) {
  const std::vector<std::string> queries{"tokens", "heads", "head_dim"};
  const std::vector<std::string> cache{"pages", "page_size", "kv_heads", "head_dim"};
  TensorSpecs specs{spec_along(params, "q", Role::input, query_format(params), queries),
                    spec_along(params, "k_cache", Role::input, key_format(params), cache),
                    spec_along(params, "v_cache", Role::input, key_format(params), cache)};
  std::ranges::move(paging_specs(params), std::back_inserter(specs));
  specs.push_back(spec_along(params, "o", Role::output, params.format("to"), queries));
  specs.push_back(spec_along(params, "lse", Role::output, formats::f32, {"tokens", "heads"}));
  return specs;
}

TensorSpecs dense_tensors(const Params& params) {
  std::vector<std::string> queries{"batch", "heads", "rows", "head_dim"};
  std::vector<std::string> keys{"batch", "kv_heads", "cols", "head_dim"};
  if (params.is("order", "bshd")) {
    std::swap(queries[1], queries[2]);
    std::swap(keys[1], keys[2]);
  }
  TensorSpecs specs;
  const auto add = [&](const char* name, Role role, const Format& format,
                       const std::vector<std::string>& dims) {
    return &specs.emplace_back(spec_along(params, name, role, format, dims));
  };
  const Format& dtype = query_format(params);
  const Format& to = params.format("to");
  add("q", Role::input, dtype, queries);
  add("k", Role::input, dtype, keys);
  add("v", Role::input, dtype, keys);
  if (is_backward(params)) add("do", Role::input, dtype, queries);
  if (params.on("lengths"))
    add("lengths", Role::input, formats::int32, {"batch"})->typical =
        softmax_inputs::constant(static_cast<double>(params["cols"]));
  if (params.on("mask"))
    add("mask", Role::input, formats::u8, {"batch", "heads", "rows", "cols"})->typical =
        softmax_inputs::constant(1);
  if (is_backward(params)) {
    add("dq", Role::output, to, queries);
    add("dk", Role::output, to, keys);
    add("dv", Role::output, to, keys);
  } else {
    add("o", Role::output, to, queries);
    add("lse", Role::output, formats::f32, {"batch", "heads", "rows"});
  }
  return specs;
}

// The weights that dropout keeps are then not divided by their sum, and a split's lse is lost in the merge.
bool flash_nan_sum(const Call& call, const Element& element, const WrongCode& /*got*/) {
  if (is_backward(call.params) || (element.tensor == "o" && call.params.real("dropout") == 0)) return false;
  const Reader reader(call);
  const Query query = *reader.query_at(element);
  const Sight sight = reader.sight_of(query);
  const ref::attention::Forward forward(reader.recipe, reader.vectors("q", {&query, 1}), {&sight, 1},
                                        reader.keys(reader.key_head_of(query), {sight.first, sight.end}));
  return forward.queries.front().kind == ref::attention::QueryResult::Kind::poisoned;
}

std::vector<Preset> presets(Variant variant) {
  if (variant == Variant::paged) {
    return {{"vllm",
             {"causal=1", "unused=finite", "partials=to"},
             "vLLM's paged kernels, which keep the results of splits in 16 bits. Run against the Triton one "
             "of 0.36.0, on ptx."},
            {"flash-attention-2",
             {"unused=finite"},
             "flash_attn_varlen_func of FlashAttention 2.8.3, with a block table. Not run."}};
  }
  std::vector<Preset> all{
      {"flash-attention-2",
       {"order=bshd", "align=bottom_right", "rng=flash2", "empty_row=zero"},
       "FlashAttention 2.8.3. Run against PyTorch 2.11's copy of it, on an H200.",
       {deviation("FlashAttention-2 takes a NaN sum of weights for an empty row's", flash_nan_sum)}},
      {"pytorch",
       {"order=bhsd", "align=top_left", "rng=unknown", "empty_row=zero", "unused=finite"},
       "scaled_dot_product_attention of PyTorch 2.11. Run against its four backends, on an H200."}};
  if (variant == Variant::forward)
    all.push_back({"vllm",
                   {"order=bshd", "align=bottom_right", "causal=1"},
                   "vLLM's kernels for a prompt. Run against the Triton one of 0.36.0."});
  return all;
}

}  // namespace

Op describe(Variant variant) {
  const bool paged = variant == Variant::paged;
  Op op{.params = parameters(variant),
        .presets = presets(variant),
        .conflict = conflict,
        .fit = fit,
        .tensors = paged ? paged_tensors : dense_tensors,
        .draw_extents = draw_extents,
        .cost = cost,
        .expect = variant == Variant::backward ? expect_backward : expect_forward,
        .explain = explain,
        .spoil_unused = spoil_unused,
        .draw_inputs = draw_inputs};
  if (paged) return op;
  op.conventions = {{"align"}, {"empty_row"}};
  op.axes = [](const Params&) { return Axes{{"batch", 1, true}}; };
  return op;
}

}  // namespace lastbit::attention
