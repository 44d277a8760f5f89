import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import javax.jms.MessageConsumer;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;

/** What clients see of an operator's changes. ActiveMQ has no such API. */
final class Operators extends Cases {
  private static final HttpClient CLIENT = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
  static String http;

  private static void ask(String method, String path, String... parts) throws Exception {
    URI target = URI.create("http://" + http + "/api/v1/" + path);
    HttpRequest request = HttpRequest.newBuilder(target).method(method, HttpRequest.BodyPublishers.noBody()).build();
    HttpResponse<String> answer = CLIENT.send(request, HttpResponse.BodyHandlers.ofString());
    equal(2, answer.statusCode() / 100);
    for (String part : parts) {
      equal(part, answer.body().contains(part) ? part : answer.body());
    }
  }

  public void aKickedClientHearsOfItAndItsMessagesReturn() throws Exception {
    fill(queue(), "first", "second");
    ActiveMQConnection hung = open(new ActiveMQConnectionFactory(url("jms.clientID=" + name)));
    BlockingQueue<Exception> heard = new LinkedBlockingQueue<>();
    hung.setExceptionListener(heard::add);
    hung.start();
    receive(session(hung, Session.SESSION_TRANSACTED).createConsumer(queue()), "first", "second");
    ask("GET", "connections?clientId=" + name, "\"protocol\":\"openwire\"", "\"inFlight\":2");
    ask("DELETE", "connections?clientId=" + name, "\"count\":1");
    await(heard);
    drain(queue(), "first", "second");
  }

  public void aKickedFailoverClientComesBackAndLosesNothing() throws Exception {
    fill(queue(), "held");
    ActiveMQConnection connection = open(new ActiveMQConnectionFactory("failover:(" + url("") + ")?jms.clientID=" + name));
    connection.start();
    Session session = session(connection, Session.CLIENT_ACKNOWLEDGE);
    MessageConsumer consumer = session.createConsumer(queue());
    receive(consumer, "held");
    ask("DELETE", "connections?clientId=" + name, "\"count\":1");
    receive(consumer, "held").acknowledge();
    send(session, queue(), "next");
    receive(consumer, "next");
  }

  public void aPausedQueueAnswersAPullWithNothing() throws Exception {
    fill(queue(), "waits");
    ask("POST", "destinations/pause?destination=" + queue().getQueueName());
    MessageConsumer consumer = session("jms.prefetchPolicy.all=0").createConsumer(queue());
    equal(null, consumer.receiveNoWait());
    equal(null, consumer.receive(50));
    ask("POST", "destinations/resume?destination=" + queue().getQueueName());
    receive(consumer, "waits");
  }
}
