// An LSTM or a GRU that takes all its steps in one kernel. recurrent_whole.go launches it, and recurrent_body.go has
// its Go body. Each kernel's source is this file followed by one of the macros at its end, so a module may have the
// file several times.
//
// A unit is one element of one sequence's state. It has a run of `lanes` adjacent threads, which share the unit's row
// of each gate's weights, and keep it in registers. A block has whole sequences, whose states are in shared memory.
#ifndef OPS_RECURRENT
#define OPS_RECURRENT

namespace recurrent {

// A lane has Chunk columns of a row. recurrent_whole.go has the same numbers.
enum { Chunk = 8, MostThreads = 512, MostSequences = 16, MostLanes = 8 };

enum Cell { LSTM, GRU, ResetFirstGRU };

// The gates, in PyTorch's order. A GRU's reset gate scales the state's share of its new gate, so that is a fourth sum.
enum { Input, Forget, Candidate, Output };
enum { Reset, Update, New, Recalled };
enum { Sums = 4 };

// A Layer has the arguments that both cells take. The weights, the biases and the states have the direction as their
// first dimension. One that is absent has no elements along it.
struct Layer {
  const View &x, &input_weight, &hidden_weight, &input_bias, &hidden_bias;
  int lanes, sequences_per_block;
  bool reverse, onnx_order;

  // element returns the one at those indices, or zero if there is none. It loads something in either case: with no
  // branch between them, all of a thread's loads are under way at once.
  template <int Type>
  GEN_INLINE float element(const View& t, int direction, int row, int column, bool wanted) const {
    const bool exists = wanted && t.shape[0] > 0;
    const i64 offset = direction * t.strides[0] + row * t.strides[1] + column * t.strides[2];
    const float v = reprise::load(t.shape[0] > 0 ? t.data : hidden_weight.data, Type, exists ? offset : 0);
    return exists ? v : 0;
  }
};

// A Place says which part of the work is a thread's.
struct Place {
  int hidden, lanes, direction, sequence, unit, lane;
  // first_slot is where the sequence's state begins in shared memory.
  int first_slot;
  // A thread past the block's last sequence repeats the first, so that it can take part in shuffles and barriers. Of
  // the others, each unit's first lane stores.
  bool stores;

  GEN_INLINE Place(const Layer& layer) {
    hidden = layer.hidden_weight.shape[2];
    lanes = layer.lanes;
    direction = blockIdx.y;
    lane = threadIdx.x % lanes;
    unit = threadIdx.x / lanes % hidden;
    const int first = blockIdx.x * layer.sequences_per_block;
    const int within = threadIdx.x / lanes / hidden;
    const bool spare = within >= layer.sequences_per_block || first + within >= layer.x.shape[1];
    sequence = spare ? first : first + within;
    first_slot = (sequence - first) * lanes * Chunk;
    stores = !spare && lane == 0;
  }

  // Adjacent lanes have adjacent columns, which suits global memory. In shared memory a lane's own are adjacent.
  GEN_INLINE int column(int i) const { return i * lanes + lane; }
  GEN_INLINE int own_slot() const { return first_slot + unit % lanes * Chunk + unit / lanes; }
  GEN_INLINE gen::Vector<float, Chunk> chunk_of(const float* slots) const {
    return gen::load<Chunk>(slots + first_slot + lane * Chunk);
  }

  // total gives each of a unit's lanes the same bits. Every thread of the block must call it.
  template <int N>
  GEN_INLINE void total(float (&sums)[N]) const {
    for (int step = 1; step < lanes; step *= 2) {
      EACH(i, N) sums[i] += gen::exchange(sums[i], step);
    }
  }
};

GEN_INLINE float dot(float sum, const gen::Vector<float, Chunk>& a, const gen::Vector<float, Chunk>& b) {
  EACH(i, Chunk) sum = fmaf(a[i], b[i], sum);
  return sum;
}

GEN_INLINE float sigmoid(float v) { return 1 / (1 + expf(-v)); }

// Weights are a thread's part of a layer. If Projects is not set, x has been multiplied by the input weight already.
template <Cell Kind, int Type, bool Projects>
struct Weights {
  static constexpr int gates = Kind == LSTM ? 4 : 3;
  // Fetched is what a step needs of x. It stays in x's type until it is used, since a conversion waits for the load.
  typedef gen::Vector<Pack<Type, 1>, Projects ? Chunk : Sums> Fetched;

  int rows[gates];
  gen::Vector<float, Chunk> of_input[gates], of_state[gates];
  float biases[Sums];

  GEN_INLINE Weights(const Layer& layer, const Place& p) {
    EACH(i, Sums) biases[i] = 0;
    EACH(g, gates) {
      rows[g] = (layer.onnx_order ? in_onnx_order(g) : g) * p.hidden + p.unit;
      of_state[g] = chunk(layer, layer.hidden_weight, p, rows[g]);
      if constexpr (Projects) of_input[g] = chunk(layer, layer.input_weight, p, rows[g]);
      biases[g] += layer.element<Type>(layer.input_bias, p.direction, rows[g], 0, p.lane == 0);
      biases[sum_of_state(g)] += layer.element<Type>(layer.hidden_bias, p.direction, rows[g], 0, p.lane == 0);
    }
  }

  static GEN_INLINE int in_onnx_order(int gate) {
    if (Kind == LSTM) return gate == Input ? 0 : gate == Output ? 1 : gate + 1;
    return gate == New ? gate : 1 - gate;
  }

  // sum_of_state says which sum has the state's share of a gate.
  static GEN_INLINE int sum_of_state(int gate) { return Kind != LSTM && gate == New ? Recalled : gate; }

  static GEN_INLINE gen::Vector<float, Chunk> chunk(const Layer& layer, const View& weight, const Place& p, int row) {
    gen::Vector<float, Chunk> v;
    const int columns = weight.shape[2];
    EACH(i, Chunk) v[i] = layer.element<Type>(weight, p.direction, row, p.column(i), p.column(i) < columns);
    return v;
  }

  GEN_INLINE Fetched fetch(const View& x, const Place& p, i64 step) const {
    const Pack<Type, 1>* row = (const Pack<Type, 1>*)x.data + step * x.strides[0] + p.sequence * x.strides[1];
    Fetched v = {};
    if constexpr (Projects) {
      EACH(i, Chunk) {
        if (p.column(i) < (int)x.shape[2]) v[i] = row[p.column(i) * x.strides[2]];
      }
    } else if (p.lane == 0) {
      EACH(g, gates) v[g] = row[(p.direction * gates * p.hidden + rows[g]) * x.strides[2]];
    }
    return v;
  }

  // begin_sums sets them to this lane's part of all that does not depend on the state.
  GEN_INLINE void begin_sums(float (&sums)[Sums], const Fetched& fetched) const {
    EACH(i, Sums) sums[i] = biases[i];
    if constexpr (Projects) {
      gen::Vector<float, Chunk> x;
      EACH(i, Chunk) x[i] = fetched[i].get(0);
      EACH(g, gates) sums[g] = dot(sums[g], of_input[g], x);
    } else {
      EACH(g, gates) sums[g] += fetched[g].get(0);
    }
  }
};

// run takes every step. y is steps × batch × directions × hidden, and the last states are directions × batch × hidden.
// A GRU has no c.
template <Cell Kind, int Type, bool Projects>
GEN_INLINE void run(const Layer& layer, void* y, const View& first_h, void* last_h, const View& first_c, void* last_c) {
  // A step reads one of the first two and writes the other, and so needs one barrier. A GRU that resets first has the
  // third for its scaled state, and a second barrier. The slots past a state's end stay zero.
  constexpr int slots = MostSequences * MostLanes * Chunk;
  __shared__ gen::Vector<float, slots> shared[Kind == ResetFirstGRU ? 3 : 2];
  for (int i = threadIdx.x; i < layer.sequences_per_block * layer.lanes * Chunk; i += blockDim.x) {
    for (auto& state : shared) state[i] = 0;
  }
  __syncthreads();
  const Place p(layer);
  const int own_slot = p.own_slot();
  const i64 steps = layer.x.shape[0], batch = layer.x.shape[1], directions = gridDim.y;
  const bool backward = layer.reverse || p.direction == 1;
  i64 now = backward ? steps - 1 : 0;
  await_inputs();

  const Weights<Kind, Type, Projects> weights(layer, p);
  auto fetched = weights.fetch(layer.x, p, now);
  float h = layer.element<Type>(first_h, p.direction, p.sequence, p.unit, true);
  float c = Kind == LSTM ? layer.element<Type>(first_c, p.direction, p.sequence, p.unit, true) : 0;
  for (i64 taken = 0; taken < steps; taken++) {
    float* state = shared[taken & 1].items;
    if (p.stores) state[own_slot] = h;
    float sums[Sums];
    weights.begin_sums(sums, fetched);
    const i64 next = backward ? now - 1 : now + 1;
    if (taken + 1 < steps) fetched = weights.fetch(layer.x, p, next);
    __syncthreads();

    const auto old = p.chunk_of(state);
    EACH(g, Kind == ResetFirstGRU ? 2 : weights.gates) {
      sums[weights.sum_of_state(g)] = dot(sums[weights.sum_of_state(g)], weights.of_state[g], old);
    }
    p.total(sums);
    if constexpr (Kind == LSTM) {
      c = sigmoid(sums[Forget]) * c + sigmoid(sums[Input]) * tanhf(sums[Candidate]);
      h = sigmoid(sums[Output]) * tanhf(c);
    } else {
      const float reset = sigmoid(sums[Reset]), update = sigmoid(sums[Update]);
      float recalled = reset * sums[Recalled];
      if constexpr (Kind == ResetFirstGRU) {
        if (p.stores) shared[2][own_slot] = reset * h;
        __syncthreads();
        float product[] = {dot(0, weights.of_state[New], p.chunk_of(shared[2].items))};
        p.total(product);
        recalled = product[0] + sums[Recalled];  // that sum has only the bias
      }
      const float candidate = tanhf(sums[New] + recalled);
      h = candidate + update * (h - candidate);
    }
    const i64 y_row = (now * batch + p.sequence) * directions + p.direction;
    if (p.stores) reprise::store(y, Type, y_row * p.hidden + p.unit, h);
    now = next;
  }

  if (p.stores) {
    const i64 at = (p.direction * batch + p.sequence) * p.hidden + p.unit;
    reprise::store(last_h, Type, at, h);
    if constexpr (Kind == LSTM) reprise::store(last_c, Type, at, c);
  }
}

}  // namespace recurrent

#define RECURRENT_PARAMS                                                                                       \
  View x, View input_weight, View hidden_weight, View input_bias, View hidden_bias, int lanes, int sequences,  \
      int reverse, int onnx_order
#define RECURRENT_LAYER                                                                                        \
  { x, input_weight, hidden_weight, input_bias, hidden_bias, lanes, sequences, reverse != 0, onnx_order != 0 }

#define LSTM_KERNEL(name, Kind, Type, Projects)                                                                \
  extern "C" __global__ void __launch_bounds__(recurrent::MostThreads)                                         \
      name(RECURRENT_PARAMS, void* y, View first_h, void* last_h, View first_c, void* last_c) {                \
    start_next();                                                                                              \
    recurrent::run<recurrent::Kind, Type, Projects>(RECURRENT_LAYER, y, first_h, last_h, first_c, last_c);     \
  }

#define GRU_KERNEL(name, Kind, Type, Projects)                                                                 \
  extern "C" __global__ void __launch_bounds__(recurrent::MostThreads)                                         \
      name(RECURRENT_PARAMS, void* y, View first_h, void* last_h) {                                            \
    start_next();                                                                                              \
    recurrent::run<recurrent::Kind, Type, Projects>(RECURRENT_LAYER, y, first_h, last_h, first_h, nullptr);    \
  }

#endif
