// The pictures of a finding: the bits of one wrong element, and maps of them all.
#include <algorithm>
#include <cctype>

#include "harness/judge/wrong_map.h"
#include "harness/report/html.h"

namespace lastbit {
namespace {

struct Field {
  std::string name;
  int bits;
};

// From the highest bit.
std::vector<Field> fields_of(const Format& format) {
  std::vector<Field> fields;
  if (format.is_integer()) {
    for (int byte = format.storage_bits / 8; byte-- > 0;) fields.push_back({text("byte {}", byte), 8});
    return fields;
  }
  const int sign = format.sign_bit() != 0 ? 1 : 0;
  fields = {{"spare", format.storage_bits - sign - format.exponent_bits - format.fraction_bits},
            {"sign", sign},
            {"exponent", format.exponent_bits},
            {"mantissa", format.fraction_bits}};
  std::erase_if(fields, [](const Field& field) { return field.bits == 0; });
  return fields;
}

Markup bits_row(const char* label, const Format& format, Code code, Code differing) {
  Markup cells;
  int bit = format.storage_bits;
  for (const Field& field : fields_of(format)) {
    Markup bits;
    for (const int end = bit - field.bits; bit > end;) {
      --bit;
      bits += (differing >> bit & 1) != 0 ? markup("<b>{}</b>", code >> bit & 1)
                                          : markup("<i>{}</i>", code >> bit & 1);
    }
    cells += markup("<td>{}</td>", bits);
  }
  return markup(R"(<tr class="{0}"><th>{0}</th>{1}<td class="value">{2}</td></tr>)", label, cells,
                describe_code(format, code));
}

// Cells are square, unless that would make a sliver of the map.
int64_t cell_pixels(const Shape& grid, int64_t cells, int64_t least_length) {
  const int64_t square = std::min(880 / grid.cols, 400 / grid.rows);
  return std::clamp<int64_t>(std::max(square, least_length / cells), 5, 24);
}

// One direction of a map.
struct Ruler {
  int64_t extent;
  int64_t cell;    // Elements.
  int64_t pixels;  // Of a cell.

  int64_t length() const { return ceil_div(extent, cell) * pixels; }
  int64_t at(int64_t index) const { return index * pixels / cell; }
  int64_t middle(int64_t index) const { return index / cell * pixels + pixels / 2; }
  // Whether a line every `step` elements leaves room to see between the lines.
  bool shows(int64_t step) const { return step < extent && step >= cell && at(step) >= 8; }

  // Multiples of `step`, and the last index, at least `room` pixels apart.
  std::vector<int64_t> labels(int64_t step, int64_t room) const {
    if (!shows(step)) step = cell;
    while (at(step) < room) step *= 2;
    std::vector<int64_t> indexes{0};
    for (int64_t index = step; at(extent - 1 - index) >= room; index += step) indexes.push_back(index);
    if (at(extent - 1) >= room / 2) indexes.push_back(extent - 1);
    return indexes;
  }
};

class MapDrawing {
 public:
  explicit MapDrawing(const WrongMap& map)
      : map_(map),
        down_{map.shape.lines(), map.cell().rows, cell_pixels(map.grid(), map.grid().rows, 64)},
        across_{map.shape.cols, map.cell().cols, cell_pixels(map.grid(), map.grid().cols, 320)},
        has_blocks_(map.block.rows > 1 || map.block.cols > 1),
        // With no blocks, the usual vector explains most tails.
        block_(has_blocks_ ? map.block : Shape::of(1, 128 / map.format->storage_bits)) {}

  Markup figure(std::string_view title) const {
    const int64_t left = 12 + 7 * std::ssize(std::to_string(down_.extent - 1));
    constexpr int64_t kTop = 20;
    const int64_t width = left + across_.length() + 24;
    const int64_t height = kTop + down_.length() + 10;
    return markup(R"(<figure class="map"><figcaption><b>{0}</b> {1}</figcaption>)"
                  R"(<svg role="img" aria-label="{1}" viewBox="{2} {3} {4} {5}" width="{4}" height="{5}">)"
                  R"(<rect class="right" width="{6}" height="{7}"/>{8}{9}{10})"
                  R"(<circle cx="{11}" cy="{12}" r="{13}"/></svg><p>{14}</p></figure>)"
                  "\n",
                  title, caption(), -left, -kTop, width, height, across_.length(), down_.length(), cells(),
                  lines(), labels(), across_.middle(map_.first.col), down_.middle(map_.first.line),
                  down_.pixels < 14 ? 8 : down_.pixels / 3, key());
  }

 private:
  std::string caption() const {
    return text("{}, {}: {} of {} wrong", map_.tensor, map_.shape.describe(), with_commas(map_.wrong),
                with_commas(map_.shape.elements()));
  }

  std::string key() const {
    std::vector<std::string> parts;
    if (map_.cell().elements() > 1)
      parts.push_back(
          text("A cell is {} elements, and faint if only some are wrong.", map_.cell().describe()));
    if (block_.cols > 1 && across_.shows(block_.cols) && !has_blocks_) {
      parts.emplace_back("Lines are 16 bytes apart.");
    } else if ((block_.cols > 1 && across_.shows(block_.cols)) ||
               (block_.rows > 1 && down_.shows(block_.rows))) {
      parts.push_back(text("Lines divide blocks of {}.", block_.describe()));
    } else if (has_blocks_) {
      parts.push_back(text("A block is {}.", block_.describe()));
    }
    if (down_.shows(map_.shape.rows)) parts.emplace_back("Dashes divide the batch.");
    return join(parts, " ");
  }

  // One path for each letter, in units of cells.
  Markup cells() const {
    std::map<char, std::string> paths;
    for (std::size_t down = 0; down < map_.cells.size(); ++down) {
      const std::string& row = map_.cells[down];
      for (std::size_t start = 0, end = 0; start < row.size(); start = end) {
        end = std::min(row.find_first_not_of(row[start], start), row.size());
        if (row[start] != WrongMap::kRight) paths[row[start]] += text("M{0} {1}H{2}v1H{0}", start, down, end);
      }
    }
    Markup all;
    for (const auto& [letter, path] : paths) {
      all += markup(R"(<path class="{}{}" d="{}"/>)", lower_case({&letter, 1}),
                    std::islower(letter) != 0 ? " some" : "", path);
    }
    return markup(R"svg(<g transform="scale({} {})">{}</g>)svg", across_.pixels, down_.pixels, all);
  }

  // A step of 0 gives no lines.
  Markup grid(const char* style, int64_t lines_step, int64_t cols_step) const {
    std::string path;
    for (int64_t line = lines_step; down_.shows(lines_step) && line < down_.extent; line += lines_step)
      path += text("M0 {}h{}", down_.at(line), across_.length());
    for (int64_t col = cols_step; across_.shows(cols_step) && col < across_.extent; col += cols_step)
      path += text("M{} 0v{}", across_.at(col), down_.length());
    return markup(R"(<path class="{}" d="{}"/>)", style, path);
  }

  Markup lines() const {
    const auto unless_one = [](int64_t length) { return length > 1 ? length : 0; };
    return markup("{}{}{}", grid("cells", down_.cell, across_.cell),
                  grid(has_blocks_ ? "blocks" : "vectors", unless_one(block_.rows), unless_one(block_.cols)),
                  grid("batch", map_.shape.rows, 0));
  }

  Markup labels() const {
    Markup all;
    const int64_t room = 14 + 7 * std::ssize(std::to_string(across_.extent - 1));
    for (const int64_t col : across_.labels(block_.cols, room))
      all += markup(R"(<text x="{}" y="-7" text-anchor="middle">{}</text>)", across_.middle(col), col);
    for (const int64_t line : down_.labels(block_.rows, 22))
      all += markup(R"(<text x="-8" y="{}" text-anchor="end">{}</text>)", down_.middle(line) + 4, line);
    return all;
  }

  const WrongMap& map_;
  Ruler down_;
  Ruler across_;
  bool has_blocks_;
  Shape block_;
};

bool was_shrunk(const Failure& failure) {
  const SharedMap& first = failure.pattern.first_map;
  return first && (first->shape != failure.map->shape || first->cells != failure.map->cells);
}

}  // namespace

Markup draw_bits(const Failure& failure) {
  if (!failure.map) return {};
  const WrongMap& map = *failure.map;
  const Format& format = *map.format;
  const auto [line, col, expected, actual] = map.first;
  Markup names;
  for (const Field& field : fields_of(format)) names += markup("<th>{}</th>", field.name);
  return markup(
      R"(<figure><figcaption><b>First wrong element{}</b> {}{}, in {}</figcaption>)"
      R"(<div class="wide"><table class="bits"><tr><td></td>{}<td></td></tr>{}{}</table></div></figure>)"
      "\n",
      was_shrunk(failure) ? " of the shrunk case" : "", map.tensor, map.shape.describe_index(line, col),
      format.name, names, bits_row("expected", format, expected, expected ^ actual),
      bits_row("actual", format, actual, expected ^ actual));
}

Markup draw_maps(const Failure& failure) {
  if (!failure.map) return {};
  const SharedMap& first = failure.pattern.first_map;
  const SharedMap& clearest = failure.pattern.clearest_map;
  Markup figures = MapDrawing(*failure.map).figure(was_shrunk(failure) ? "Shrunk" : "Wrong elements");
  if (was_shrunk(failure)) figures += MapDrawing(*first).figure("As first seen");
  if (first && clearest && clearest->grid().elements() > 2 * first->grid().elements())
    figures += MapDrawing(*clearest).figure("Another failing case");
  return markup(
      R"(<div class="maps">{}</div><p class="legend"><span><i class="right"></i>accepted</span>)"
      R"(<span><i class="o"></i>within one code</span><span><i class="f"></i>further off</span>)"
      R"(<span><i class="n"></i>is or should be NaN</span><span><i class="u"></i>never written</span>)"
      R"(<span><i class="ring"></i>the first</span></p>)"
      "\n",
      figures);
}

}  // namespace lastbit
