// A SoapySDR driver that hands every call to bench.py over a Unix socket. It has no network code.
// A message is a line of tab-separated fields, which samples may follow.

#include <SoapySDR/Device.hpp>
#include <SoapySDR/Registry.hpp>

#include <cstdio>
#include <cstring>
#include <mutex>
#include <sstream>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

using std::stod, std::stoi, std::stoll, std::string;
using SoapySDR::Kwargs, SoapySDR::Range, SoapySDR::Stream;
using Words = std::vector<string>;

constexpr size_t SAMPLE_BYTES = 8;

static string environment(const char *name) { return getenv(name) ? getenv(name) : ""; }

class Line {
  public:
    explicit Line(const string &address) {
        sockaddr_un place{AF_UNIX};
        strncpy(place.sun_path, environment("BENCH_SOCKET").c_str(), sizeof place.sun_path - 1);
        int descriptor = socket(AF_UNIX, SOCK_STREAM, 0);
        if (connect(descriptor, (sockaddr *)&place, sizeof place))
            throw std::runtime_error("no bench");
        in = fdopen(descriptor, "r"), out = fdopen(dup(descriptor), "w");
        (*this)("attach", environment("BENCH_HOST") + address);
    }
    ~Line() { fclose(in), fclose(out); }

    template <class... Fields> Words operator()(const Fields &...fields) {
        return send(nullptr, 0, 0, fields...);
    }

    template <class... Fields>
    Words send(const void *const *buffers, size_t channels, size_t count, const Fields &...fields) {
        std::lock_guard<std::mutex> held(mutex);
        std::ostringstream request;
        request.precision(17);
        request << channels * count;
        ((request << '\t' << fields), ...);
        fprintf(out, "%s\n", request.str().c_str());
        for (size_t channel = 0; channel < channels; channel++)
            fwrite(buffers[channel], SAMPLE_BYTES, count, out);
        fflush(out);
        char line[1024];
        if (!fgets(line, sizeof line, in))
            throw std::runtime_error("the bench has gone");
        std::istringstream reply(string(line, strlen(line) - 1));
        Words words;
        for (string word; getline(reply, word, '\t');)
            words.push_back(word);
        if (words[0] != "ok")
            throw std::runtime_error(words[1]);
        return Words(words.begin() + 1, words.end());
    }

    FILE *in, *out;
    std::mutex mutex;
};

// A stream's handle is its direction plus one.
static int way(Stream *stream) { return (int)(size_t)stream - 1; }

class Bench : public SoapySDR::Device {
    mutable Line ask, streams;  // so that a read which waits holds up no setting
    size_t channels = 1;

  public:
    explicit Bench(const string &address) : ask(address), streams(address) { ask("make"); }

    string getHardwareKey() const override { return ask("getHardwareKey")[0]; }
    Kwargs getHardwareInfo() const override {
        Words pair = ask("getHardwareInfo");
        return {{pair[0], pair[1]}};
    }
    size_t getNumChannels(int) const override { return stoi(ask("getNumChannels")[0]); }
    bool getFullDuplex(int, size_t) const override { return stoi(ask("getFullDuplex")[0]); }

    Words listAntennas(int d, size_t) const override { return ask("listAntennas", d); }
    void setAntenna(int d, size_t c, const string &name) override { ask("setAntenna", d, c, name); }

    Range getGainRange(int d, size_t) const override {
        Words ends = ask("getGainRange", d);
        return Range(stod(ends[0]), stod(ends[1]));
    }
    double getGain(int d, size_t c) const override { return stod(ask("getGain", d, c)[0]); }
    void setGain(int d, size_t c, double gain) override { ask("setGain", d, c, gain); }
    bool hasGainMode(int, size_t) const override { return stoi(ask("hasGainMode")[0]); }
    bool getGainMode(int, size_t c) const override { return stoi(ask("getGainMode", c)[0]); }
    void setGainMode(int, size_t c, bool automatic) override { ask("setGainMode", c, automatic); }

    Words listFrequencies(int, size_t) const override { return ask("listFrequencies"); }
    double getFrequency(int d, size_t c) const override { return stod(ask("getFrequency", d, c)[0]); }
    void setFrequency(int d, size_t c, double hz, const Kwargs &) override { ask("setFrequency", d, c, hz); }
    void setFrequency(int d, size_t c, const string &name, double hz, const Kwargs &) override {
        ask("setFrequency", d, c, hz, name);
    }
    double getSampleRate(int, size_t) const override { return stod(ask("getSampleRate")[0]); }
    void setSampleRate(int, size_t, double hz) override { ask("setSampleRate", hz); }
    SoapySDR::RangeList getBandwidthRange(int, size_t) const override { return {Range(5e6, 56e6)}; }
    void setBandwidth(int, size_t, double hz) override { ask("setBandwidth", hz); }

    Words listClockSources() const override { return ask("listClockSources"); }
    string getClockSource() const override { return ask("getClockSource")[0]; }
    void setClockSource(const string &source) override { ask("setClockSource", source); }
    double getReferenceClockRate() const override { return stod(ask("getReferenceClockRate")[0]); }
    void setReferenceClockRate(double hz) override { ask("setReferenceClockRate", hz); }
    Words listTimeSources() const override { return ask("listTimeSources"); }
    string getTimeSource() const override { return ask("getTimeSource")[0]; }
    void setTimeSource(const string &source) override { ask("setTimeSource", source); }
    Words listSensors() const override { return ask("listSensors"); }
    string readSensor(const string &) const override { return ask("readSensor")[0]; }
    bool hasHardwareTime(const string &what) const override {
        return stoi(ask("hasHardwareTime", what)[0]);
    }
    long long getHardwareTime(const string &what) const override {
        return stoll(ask("getHardwareTime", what)[0]);
    }
    void setHardwareTime(long long ns, const string &what) override { ask("setHardwareTime", ns, what); }

    Stream *setupStream(int d, const string &format, const std::vector<size_t> &chosen, const Kwargs &more) override {
        channels = chosen.size();
        ask("setupStream", d, format, channels, chosen.back(), SoapySDR::KwargsToString(more));
        return (Stream *)(size_t)(d + 1);
    }
    void closeStream(Stream *stream) override { ask("closeStream", way(stream)); }
    size_t getStreamMTU(Stream *) const override { return stoi(ask("getStreamMTU")[0]); }
    int activateStream(Stream *stream, int flags, long long ns, size_t count) override {
        return stoi(ask("activateStream", way(stream), flags, ns, count)[0]);
    }
    int deactivateStream(Stream *stream, int, long long) override {
        return stoi(ask("deactivateStream", way(stream))[0]);
    }
    int readStream(Stream *, void *const *buffers, size_t count, int &flags, long long &ns, long us) override {
        Words reply = streams("readStream", count, us);
        int result = stoi(reply[0]);
        flags = stoi(reply[1]), ns = stoll(reply[2]);
        for (size_t channel = 0; channel < channels && result > 0; channel++)
            result = fread(buffers[channel], SAMPLE_BYTES, result, streams.in);
        return result;
    }
    int writeStream(Stream *, const void *const *buffers, size_t count, int &flags, long long ns, long us) override {
        int result = stoi(streams.send(buffers, channels, count, "writeStream", flags, ns, us)[0]);
        flags = 0;
        return result;
    }
    int readStreamStatus(Stream *stream, size_t &, int &flags, long long &ns, long) override {
        Words reply = streams("readStreamStatus", way(stream));
        flags = stoi(reply[1]), ns = stoll(reply[2]);
        return stoi(reply[0]);
    }
};

static SoapySDR::KwargsList find(const Kwargs &arguments) {
    return arguments.count("addr") ? SoapySDR::KwargsList{arguments} : SoapySDR::KwargsList{};
}

static SoapySDR::Device *make(const Kwargs &arguments) { return new Bench(arguments.at("addr")); }

static SoapySDR::Registry registry("bench", find, make, SOAPY_SDR_ABI_VERSION);
